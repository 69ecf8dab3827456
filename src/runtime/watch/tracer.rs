//! Makes a [`Trace`] of the events of one invocation.

use std::collections::BTreeSet;
use std::ops::Range;

use super::names::Names;
use crate::debug::{Located, Place, Role, Step, Trace};
use crate::device::{AccessKind, Event, Hit, Ray, Space, Traversal};

/// Hours of reading, and about 200 MB. Only an endless loop gets here.
const MOST_STEPS: usize = 1 << 20;

/// What the runtime has allocated for a launch. Only a payload there is the shader's own business.
pub(in crate::runtime) struct OwnMemory {
    pub ranges: Vec<Range<u64>>,
    pub sw_stacks: crate::StackArray,
}

impl OwnMemory {
    /// The offset of an address within its software stack. Those come last among the stacks.
    pub(super) fn in_sw_stack(&self, address: u64) -> Option<u32> {
        let stacks = self.ranges.iter().find(|it| it.contains(&self.sw_stacks.address))?;
        let offset =
            address.checked_sub(self.sw_stacks.address).filter(|_| address < stacks.end)?;
        Some((offset % u64::from(self.sw_stacks.stride)) as u32)
    }
}

pub(super) struct Tracer<'a> {
    trace: Trace,
    names: Names<'a>,
    /// The steps that touch the software stack: each one's index, verb, offset and bytes. Raygen
    /// fills its payload before any trace has shown where that is, so they are named at the end.
    on_stack: Vec<(usize, &'static str, u32, Vec<u8>)>,
    /// Where the payloads start and how large they can be.
    payloads: BTreeSet<(u32, u32)>,
}

impl<'a> Tracer<'a> {
    pub fn new(id: [u32; 3], names: Names<'a>) -> Self {
        let trace = Trace { id, steps: Vec::new(), lost_steps: 0 };
        Self { trace, names, on_stack: Vec::new(), payloads: BTreeSet::new() }
    }

    pub fn add(&mut self, depth: usize, place: Place, action: String) {
        match self.trace.steps.len() {
            MOST_STEPS => self.trace.lost_steps += 1,
            _ => self.trace.steps.push(Step { depth, place, action }),
        }
    }

    pub fn add_payload(&mut self, offset: u32, bytes: u32) {
        self.payloads.insert((offset, bytes));
    }

    /// A shader starts, whose record has its local arguments at this address.
    pub fn enter(&mut self, depth: usize, place: Place, arguments: Option<u64>) {
        let record = arguments.and_then(|it| self.names.record_at(it.wrapping_sub(1)));
        let from = record.map(|(table, index, _)| format!(" from {table} record {index}"));
        self.add(depth, place, format!("starts{}", from.unwrap_or_default()));
    }

    pub fn event(&mut self, depth: usize, at: Located, event: Event, own: &OwnMemory) {
        let Some(place) = at.place() else { return };
        let action = match event {
            Event::Access { space, address, kind, bytes } => {
                let (verb, values) = (verb(kind), show_bytes(bytes));
                if let Some(offset) = own.in_sw_stack(address).filter(|_| space == Space::Global) {
                    let index = Some(self.trace.steps.len()).filter(|&it| it < MOST_STEPS);
                    self.on_stack.extend(index.map(|index| (index, verb, offset, bytes.to_vec())));
                    return self.add(depth, place, String::new());
                }
                let memory = match (space, self.names.find(address)) {
                    _ if at.tag.role() != Role::Code => return,
                    (Space::Shared, _) => format!("shared+{address}"),
                    (Space::Scratch, _) => "a local variable".to_owned(),
                    _ if own.ranges.iter().any(|it| it.contains(&address)) => return,
                    (_, Some((name, offset))) => format!("{name}+{offset}"),
                    // A hit shader starts by reading its built-ins from the acceleration structure.
                    _ if place.line.is_none() && !at.map.files.is_empty() => return,
                    _ => format!("{address:#x}"),
                };
                format!("{verb} {memory}: {values}")
            }
            Event::Texel { image, position, kind, texel, is_integer } => {
                let name =
                    self.names.find(image).map_or(format!("the image at {image:#x}"), |it| it.0);
                let channel = |bits| match is_integer {
                    true => format!("{bits}"),
                    false => format!("{:?}", f32::from_bits(bits)),
                };
                let values = texel.map(channel).join(" ");
                match position {
                    Some(position) => format!("{} {name} at {position:?}: {values}", verb(kind)),
                    None => format!("sample {name}: {values}"),
                }
            }
            Event::Traversal { step, .. } => show_traversal(step),
            _ => return,
        };
        self.add(depth, place, action);
    }

    pub fn finish(mut self) -> Trace {
        for (index, verb, offset, bytes) in self.on_stack {
            // One message may also move the saved values that lie beside a payload.
            let end = offset.saturating_add(bytes.len() as u32);
            let Some(&(start, size)) = self.payloads.range(..(end, 0)).next_back() else {
                continue;
            };
            let (first, end) = (offset.max(start), end.min(start.saturating_add(size)));
            if first < end {
                let values = show_bytes(&bytes[(first - offset) as usize..(end - offset) as usize]);
                self.trace.steps[index].action =
                    format!("{verb} payload+{}: {values}", first - start);
            }
        }
        self.trace.steps.retain(|step| !step.action.is_empty());
        self.trace
    }
}

fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Load => "load",
        AccessKind::Store => "store",
        _ => "atomically update",
    }
}

fn show_traversal(step: Traversal) -> String {
    match step {
        Traversal::Start(Ray { origin, direction, extent: [near, far], flags, mask }) => format!(
            "ray from {origin:?} along {direction:?}, t from {near:?} to {far:?}, flags {flags:#x}, mask {mask:#04x}"
        ),
        Traversal::Candidate(hit) => format!("candidate: {}", show_hit(hit)),
        Traversal::End(Some(hit)) => format!("hit: {}", show_hit(hit)),
        Traversal::End(None) => "miss".to_owned(),
    }
}

fn show_hit(Hit { t, instance, geometry, primitive, barycentrics }: Hit) -> String {
    let which = format!("instance {instance}, geometry {geometry}, primitive {primitive}");
    match barycentrics {
        Some(weights) => format!("{which}, t {t:?}, barycentrics {weights:?}"),
        None => format!("{which}, a box, t {t:?}"),
    }
}

/// Memory has no types. A dword whose exponent is that of an everyday number is shown as a float.
fn show_bytes(bytes: &[u8]) -> String {
    let show = |part: &[u8]| {
        let bits = part.iter().rfold(0, |bits, &byte| bits << 8 | u32::from(byte));
        let (float, integer) = (f32::from_bits(bits), bits.cast_signed());
        match integer.unsigned_abs() >> f32::MANTISSA_DIGITS {
            _ if (1e-12..1e12).contains(&float.abs()) => format!("{float:?}"),
            0 => format!("{integer}"),
            _ => format!("{bits:#010x}"),
        }
    };
    Vec::from_iter(bytes.chunks(4).map(show)).join(" ")
}
