//! The minimum cut that lies nearest the sink.
//!
//! This is Dinitz's algorithm ("Algorithm for Solution of a Problem of Maximum Flow in Networks
//! with Power Estimation", 1970), with three changes. A first phase follows the order of the code,
//! which leaves little to do. Distances are measured to the sink, so the last search is the cut.
//! Any arc from the source may start a path, so one phase serves all stores.

use std::collections::VecDeque;

use crate::analysis::Frequency;

pub(super) const SOURCE: usize = 0;
pub(super) const SINK: usize = 1;

pub(super) struct Arc {
    pub from: usize,
    pub to: usize,
    pub capacity: Frequency,
}

/// The indices of the arcs in the cut. It is quickest if most arcs lead to a higher node.
pub(super) fn min_cut(nodes: usize, arcs: impl Iterator<Item = Arc>) -> Vec<usize> {
    let mut network = Network { first: vec![None; nodes], halves: Vec::new() };
    for Arc { from, to, capacity } in arcs {
        network.add(from, to, capacity);
        network.add(to, from, 0);
    }
    network.saturate(|from, to| from < to);
    loop {
        let distances = network.distances();
        if distances[SOURCE].is_none() {
            let is_cut =
                |pair: &[Half]| distances[pair[1].to].is_none() && distances[pair[0].to].is_some();
            let pairs = network.halves.chunks(2).enumerate();
            return pairs.filter(|(_, pair)| is_cut(pair)).map(|(arc, _)| arc).collect();
        }
        network.saturate(|from, to| {
            distances[to].is_some_and(|rest| from == SOURCE || Some(rest + 1) == distances[from])
        });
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

    /// Sends flow until no path of allowed steps has room. Those steps must form no cycle.
    fn saturate(&mut self, allows: impl Fn(usize, usize) -> bool) {
        let mut untried = self.first.clone();
        let mut path = vec![Visit { node: SOURCE, offered: Frequency::MAX, sent: 0 }];
        while let Some(&Visit { node, offered, sent }) = path.last() {
            if let Some(half) = untried[node].filter(|_| node != SINK && sent < offered) {
                let Half { to, room, sibling } = self.halves[half];
                if room > 0 && to != SOURCE && (to == SINK || allows(node, to)) {
                    path.push(Visit { node: to, offered: room.min(offered - sent), sent: 0 });
                } else {
                    untried[node] = sibling;
                }
                continue;
            }
            path.pop();
            let Some(parent) = path.last_mut() else { return };
            let half = untried[parent.node].expect("the half that led here");
            let flow = if node == SINK { offered } else { sent };
            parent.sent += flow;
            self.halves[half].room -= flow;
            self.halves[half ^ 1].room += flow;
            if flow < offered {
                untried[parent.node] = self.halves[half].sibling;
            }
        }
    }
}

/// A node on the path of a search, with the flow that can reach it and how much of that has gone
/// on.
#[derive(Clone, Copy)]
struct Visit {
    node: usize,
    offered: Frequency,
    sent: Frequency,
}
