//! Chooses the fences that run least often.
//!
//! For one kind of hazard that is a minimum cut between the stores and the messages. Several kinds
//! make it a multicut, which is NP-hard, so two answers are tried: each kind cut in turn, and all
//! kinds cut as if they were one. Fences that turn out redundant are dropped from both.

use std::cmp::Reverse;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::Function;

use super::SyncOptions;
use super::edit::Editor;
use super::min_cut::{Arc, SINK, SOURCE, min_cut};
use super::ownership::{Owners, Ownership};
use super::places::Direction::{Backward, Forward};
use super::places::{Hazards, Place, Places, Site};
use super::skeleton::{Event, Skeleton};
use crate::analysis::{Divergence, Frequencies, Frequency, UniformBranches};
use crate::ir::{Intrinsic, Intrinsics};

/// Each port's hazards, and its fence.
const PORTS: [(Hazards, Intrinsic); 2] =
    [(Hazards::MEMORY, Intrinsic::Fence), (Hazards::IMAGE, Intrinsic::ImageFence)];

pub(super) fn insert(
    editor: &mut Editor<'_>,
    skeleton: &Skeleton,
    ownership: &Ownership,
    options: SyncOptions,
) {
    let (mut started, mut completed) = (Hazards::NONE, Hazards::NONE);
    for &(_, event) in skeleton.all_events() {
        started = started | Hazards::started_by(event, options);
        completed = completed | Hazards::completed_by(event);
    }
    if !(started & completed).any() {
        return;
    }

    let mut places = Places::new(editor.function(), skeleton, ownership, options);
    fence_within_blocks(&mut places);
    places.find_hazards();
    if open_hazards(&places).any() {
        let frequencies = frequencies(editor.function(), &editor.intrinsics, skeleton);
        let cost = |site| cost(site, skeleton, ownership, &frequencies);
        let costs: Vec<_> = places.places.values().map(|place| cost(place.site)).collect();
        for (port, _) in PORTS {
            Cutter { places: &mut places, costs: &costs, port }.fence_between_blocks();
        }
    }

    for (port, fence) in PORTS {
        for place in places.places.values().filter(|place| (place.fenced & port).any()) {
            match place.site {
                Site::Before(_, inst) => _ = editor.call_before(inst, fence, &[]),
                Site::Edge(edge) => editor.call_on_edge(skeleton.in_function(edge), fence),
            }
        }
    }
}

pub(super) fn frequencies(
    function: &Function,
    intrinsics: &Intrinsics,
    skeleton: &Skeleton,
) -> Frequencies {
    let order = &skeleton.order;
    let divergence = Divergence::compute(function, intrinsics, order, UniformBranches::Skip);
    Frequencies::compute(function, order, &divergence)
}

/// A place's frequency, with eight more bits to break a tie.
fn cost(
    site: Site,
    skeleton: &Skeleton,
    ownership: &Ownership,
    frequencies: &Frequencies,
) -> Frequency {
    match site {
        Site::Edge(edge) => frequencies.edge(edge.from, edge.index) << 8,
        Site::Before(position, _) => {
            // A fence at a predicated release would run even when no lane releases.
            let predicated = ownership.at_entry(position) == Owners::Some
                && matches!(skeleton.events(position).last(), Some((_, Event::Release(_))));
            frequencies.block(position) << 8 | Frequency::from(predicated)
        }
    }
}

/// A store and its message in one block leave no choice but a fence between them.
fn fence_within_blocks(places: &mut Places) {
    let mut pending = Hazards::NONE;
    for place in places.places.keys() {
        pending = (pending & !places.stopped_before(place)) | places.seeds(place, Forward);
        for (port, _) in PORTS {
            if (pending & port & places.seeds(place, Backward)).any() {
                places.places[place].fenced = places.places[place].fenced | port;
                pending = pending & !port;
            }
        }
        if places.ends_block(place) {
            pending = Hazards::NONE;
        }
    }
}

fn open_hazards(places: &Places) -> Hazards {
    places.places.keys().fold(Hazards::NONE, |open, place| open | places.passing(place))
}

/// Fences one port.
struct Cutter<'a> {
    places: &'a mut Places,
    costs: &'a [Frequency],
    port: Hazards,
}

impl Cutter<'_> {
    fn fence_between_blocks(&mut self) {
        let open = open_hazards(self.places) & self.port;
        let kinds: Vec<_> = Hazards::EACH.into_iter().filter(|&kind| (kind & open).any()).collect();
        if kinds.is_empty() {
            return;
        }
        let forced = self.chosen();
        let in_turn = self.cut_in_turn(&kinds);
        if kinds.len() > 1 {
            self.choose(&forced);
            let together = self.cut_in_turn(&[open]);
            if self.price(&in_turn) <= self.price(&together) {
                self.choose(&in_turn);
            }
        }
    }

    fn cut_in_turn(&mut self, kinds: &[Hazards]) -> Vec<Place> {
        for &kind in kinds {
            let mut chosen = self.chosen();
            chosen.extend(self.cut(kind));
            self.choose(&chosen);
        }
        let mut chosen = self.chosen();
        chosen.sort_by_key(|place| Reverse(self.costs[place.index()]));
        for place in chosen {
            if !(self.places.reaching(place) & self.port).any() {
                self.places.unfence(place, self.port);
            }
        }
        self.chosen()
    }

    /// The cheapest places that together stop these hazards.
    fn cut(&self, kinds: Hazards) -> Vec<Place> {
        let places = &*self.places;
        let passing = |place| places.passing(place) & kinds;
        let open: Vec<_> = places.places.keys().filter(|&place| passing(place).any()).collect();
        let arcs = open.iter().map(|&place| {
            let end = |direction, terminal| {
                let is_terminal = (places.seeds(place, direction) & passing(place)).any();
                if is_terminal { terminal } else { 2 + places.source(place, direction).index() }
            };
            let capacity = self.costs[place.index()];
            Arc { from: end(Forward, SOURCE), to: end(Backward, SINK), capacity }
        });
        min_cut(2 + places.node_count(), arcs).into_iter().map(|arc| open[arc]).collect()
    }

    fn chosen(&self) -> Vec<Place> {
        let places = self.places.places.iter();
        places.filter(|(_, data)| (data.fenced & self.port).any()).map(|(place, _)| place).collect()
    }

    fn choose(&mut self, chosen: &[Place]) {
        let places = &mut self.places.places;
        places.values_mut().for_each(|data| data.fenced = data.fenced & !self.port);
        chosen.iter().for_each(|&place| places[place].fenced = places[place].fenced | self.port);
        self.places.find_hazards();
    }

    fn price(&self, chosen: &[Place]) -> (Frequency, usize) {
        (chosen.iter().map(|place| self.costs[place.index()]).sum(), chosen.len())
    }
}
