//! The minimum cut that lies nearest the sink.
//!
//! This is Dinitz's algorithm ("Algorithm for Solution of a Problem of Maximum Flow in Networks with
//! Power Estimation", 1970), with two changes. Distances are measured to the sink, so the last
//! search is the cut. Any arc from the source may start a path, so one phase serves all stores.

use std::collections::VecDeque;

use crate::analysis::Frequency;

pub(super) const SOURCE: usize = 0;
pub(super) const SINK: usize = 1;

pub(super) struct Arc {
    pub from: usize,
    pub to: usize,
    pub capacity: Frequency,
}

/// The indices of the arcs in the cut.
pub(super) fn min_cut(nodes: usize, arcs: impl Iterator<Item = Arc>) -> Vec<usize> {
    let mut network = Network { first: vec![None; nodes], halves: Vec::new() };
    for Arc { from, to, capacity } in arcs {
        network.add(from, to, capacity);
        network.add(to, from, 0);
    }
    loop {
        let distances = network.distances();
        if distances[SOURCE].is_none() {
            let is_cut =
                |pair: &[Half]| distances[pair[1].to].is_none() && distances[pair[0].to].is_some();
            let pairs = network.halves.chunks(2).enumerate();
            return pairs.filter(|(_, pair)| is_cut(pair)).map(|(arc, _)| arc).collect();
        }
        network.saturate_paths(&distances);
    }
}

/// One direction of an arc. The other is at its index with the low bit flipped.
struct Half {
    to: usize,
    room: Frequency,
    /// The next half that leaves the same node.
    sibling: Option<usize>,
}

struct Network {
    first: Vec<Option<usize>>,
    halves: Vec<Half>,
}

impl Network {
    fn add(&mut self, from: usize, to: usize, room: Frequency) {
        let sibling = self.first[from].replace(self.halves.len());
        self.halves.push(Half { to, room, sibling });
    }

    /// From each node to the sink, over halves that have room.
    fn distances(&self) -> Vec<Option<u32>> {
        let mut distances = vec![None; self.first.len()];
        distances[SINK] = Some(0);
        let mut queue = VecDeque::from([(SINK, 0)]);
        while let Some((node, distance)) = queue.pop_front() {
            for half in std::iter::successors(self.first[node], |&it| self.halves[it].sibling) {
                let neighbour = self.halves[half].to;
                if self.halves[half ^ 1].room > 0 && distances[neighbour].is_none() {
                    distances[neighbour] = Some(distance + 1);
                    queue.extend((neighbour != SOURCE).then_some((neighbour, distance + 1)));
                }
            }
        }
        distances
    }

    /// Sends flow along paths that get nearer to the sink at each step, until none has room.
    fn saturate_paths(&mut self, distances: &[Option<u32>]) {
        let mut untried = self.first.clone();
        let mut path: Vec<usize> = Vec::new();
        loop {
            let node = path.last().map_or(SOURCE, |&half| self.halves[half].to);
            if node == SINK {
                self.augment(&mut path);
            } else if let Some(half) = untried[node] {
                let Half { to, room, sibling } = self.halves[half];
                let is_nearer = distances[to]
                    .is_some_and(|rest| node == SOURCE || Some(rest + 1) == distances[node]);
                if room > 0 && to != SOURCE && is_nearer && (to == SINK || untried[to].is_some()) {
                    path.push(half);
                } else {
                    untried[node] = sibling;
                }
            } else if path.pop().is_none() {
                return;
            }
        }
    }

    /// Fills a path, and shortens it to the part before its first full arc.
    fn augment(&mut self, path: &mut Vec<usize>) {
        let rooms = path.iter().map(|&half| self.halves[half].room);
        let Some((flow, narrowest)) = rooms.zip(0..).min() else { return };
        for &half in path.iter() {
            self.halves[half].room -= flow;
            self.halves[half ^ 1].room += flow;
        }
        path.truncate(narrowest);
    }
}
