//! The ray-tracing accelerator's protocol (raytracing.md section 4).
//!
//! It keeps nothing between messages: all that it knows of a ray is in that ray's stack, so a
//! shader may save a stack and restore it elsewhere.

mod bvh;
mod describe;
mod line;
mod stack;
#[cfg(test)]
mod tests;
mod traversal;

use std::ops::Range;

use xelift_device::StackMemory;
use xelift_isa::{RayFormat, Target};

use super::fault::{Fault, FaultKind, Result, not_modelled};
use super::memory::Memory;
use super::noise;
use super::spawner::{Callee, ShaderType};
use super::stack_ids::STACK_IDS;
pub(super) use describe::{describe_ray, describe_stop};
use stack::{Hit, MemRay, RayFlag, RecordName, Trail};
use traversal::{Candidate, Traversal};

/// The little-endian fields of a hardware structure.
#[derive(Clone)]
struct Fields<const N: usize>([u8; N]);

impl<const N: usize> Fields<N> {
    fn read(memory: &Memory, address: u64) -> Result<Self> {
        memory.read_array(address).map(Self)
    }

    fn u32(&self, at: usize) -> u32 {
        u32::from_le_bytes([self.0[at], self.0[at + 1], self.0[at + 2], self.0[at + 3]])
    }

    fn u64(&self, at: usize) -> u64 {
        u64::from(self.u32(at)) | u64::from(self.u32(at + 4)) << 32
    }

    fn f32(&self, at: usize) -> f32 {
        f32::from_bits(self.u32(at))
    }

    fn vector(&self, at: usize) -> [f32; 3] {
        [self.f32(at), self.f32(at + 4), self.f32(at + 8)]
    }

    /// The address in a qword. Where it has 48 bits, other fields lie above it.
    fn address(&self, at: usize, format: RayFormat) -> u64 {
        match format {
            RayFormat::Addressed => canonical(self.u64(at)),
            RayFormat::Indexed => self.u64(at),
        }
    }

    fn set(&mut self, at: usize, bytes: &[u8]) {
        self.0[at..at + bytes.len()].copy_from_slice(bytes);
    }
}

fn canonical(address: u64) -> u64 {
    ((address << 16) as i64 >> 16) as u64
}

fn refuse(message: impl Into<String>) -> Fault {
    Fault::new(FaultKind::RayTracing, message)
}

/// What hardware reads of the dispatch globals (raytracing.md 3.1).
pub(super) struct Globals {
    address: u64,
    format: RayFormat,
    fields: Fields<48>,
}

impl Globals {
    pub(super) fn read(target: Target, memory: &Memory, address: u64) -> Result<Self> {
        if !address.is_multiple_of(64) {
            return Err(refuse(format!("the globals at {address:#x} are not 64-aligned")));
        }
        let (format, mut fields) = (target.description().ray_format, Fields([0; _]));
        memory
            .read(address, &mut fields.0[..if format == RayFormat::Indexed { 48 } else { 32 }])?;
        match fields.u32(24) & 7 {
            2 => Ok(Self { address, format, fields }),
            _ => Err(not_modelled("hierarchies of other than two levels")),
        }
    }

    pub(super) fn async_stacks(&self) -> Result<StackMemory> {
        let (stride_bits, count_bits) = match self.format {
            RayFormat::Addressed => (0xFF, 0xFFF),
            RayFormat::Indexed => (u32::MAX, 0xFFFF),
        };
        let stride = (self.fields.u32(16) & stride_bits).saturating_mul(64);
        if u64::from(stride) < stack::BYTES {
            return Err(refuse(format!("a stride of {stride} bytes is too small for a stack")));
        }
        if self.fields.u32(20) & count_bits != STACK_IDS {
            return Err(not_modelled(format_args!("other than {STACK_IDS} stacks for each DSS")));
        }
        Ok(StackMemory { base: self.fields.u64(0), stride })
    }

    pub(super) fn sync_stack(&self, index: u64) -> u64 {
        self.fields.u64(0).wrapping_sub((index + 1) * stack::BYTES)
    }

    /// The address of the record that a hit names.
    fn hit_record(&self, group: RecordName) -> u64 {
        self.record(group, 32, self.fields.u32(24) >> 3)
    }

    fn miss_record(&self, miss: RecordName) -> u64 {
        self.record(miss, 40, self.fields.u32(24) >> 16)
    }

    fn record(&self, name: RecordName, table: usize, stride: u32) -> u64 {
        match name {
            RecordName::Address(address) => address,
            RecordName::Index(index) => {
                self.fields.u64(table).wrapping_add(u64::from(index) * u64::from(stride & 0x1FFF))
            }
        }
    }

    /// Whether a hit at the same distance as the best one replaces it.
    fn accepts_ties(&self) -> bool {
        self.fields.u32(28) & 1 == 1
    }
}

/// The bytes of a hardware stack.
pub(super) fn stack_range(stack: u64) -> Range<u64> {
    stack..stack.saturating_add(stack::BYTES)
}

/// One lane's part of a TraceRay message.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub stack: u64,
    pub control: u32,
    /// Decides the order of candidates, if the traversal starts here.
    pub salt: u8,
}

impl Request {
    pub(super) fn starts_traversal(self) -> bool {
        self.control >> 8 & 3 == 0
    }
}

/// Where a traversal has stopped.
pub(super) struct Stop {
    /// A candidate, or else the nearest hit, which need not be valid.
    hit: Hit,
    is_candidate: bool,
}

/// Starts or resumes a traversal, as the control value says (raytracing.md 4.1).
fn begin(memory: &Memory, globals: &Globals, request: Request) -> Result<Traversal> {
    let Request { stack, control, salt } = request;
    let bytes = Fields::<{ stack::BYTES as usize }>::read(memory, stack)?;
    let part = |at: u64| &bytes.0[at as usize..];
    let ray = MemRay::new(globals.format, part(stack::WORLD_RAY))?;
    let level = (control & 7) as u8;
    let (best, trail) = match control >> 8 & 3 {
        0 if level == 0 => (Hit::none(ray.t_max()), Trail::start(salt)),
        0 | 1 => return Err(not_modelled("instancing in software")),
        resume => {
            let trail = Trail::decode(part(stack::TRAIL)).ok_or_else(|| {
                refuse("the trace resumes, but its stack holds no traversal that can go on")
            })?;
            if !trail.is_finished && level != trail.level {
                return Err(refuse(format!(
                    "the trace resumes at level {level}, not {}",
                    trail.level
                )));
            }
            let best =
                Hit::new(part(if resume == 2 { stack::POTENTIAL } else { stack::COMMITTED }));
            // Mesa's ray queries never set the distance of a committed hit that is not valid.
            (if resume == 2 || best.is_valid() { best } else { Hit::none(ray.t_max()) }, trail)
        }
    };
    Ok(Traversal { ray, best, trail, accepts_ties: globals.accepts_ties() })
}

/// Writes what a shader needs to accept or ignore a candidate, and what the unit needs to go on.
fn present(
    memory: &mut Memory,
    stack: u64,
    traversal: &Traversal,
    candidate: &Candidate,
) -> Result<()> {
    memory.write(stack + stack::POTENTIAL, candidate.hit.bytes())?;
    memory.write(stack + stack::OBJECT_RAY, candidate.ray.bytes())?;
    memory.write(stack + stack::TRAIL, &traversal.trail.encode())
}

/// Traverses for a ray query, until a candidate or the end (raytracing.md 4.4).
pub(super) fn trace_sync(memory: &mut Memory, globals: &Globals, request: Request) -> Result<Stop> {
    let stack = request.stack;
    let mut traversal = begin(memory, globals, request)?;
    let candidate = traversal.next_candidate(memory)?;
    match &candidate {
        Some(candidate) => present(memory, stack, &traversal, candidate)?,
        None => memory.write(stack + stack::TRAIL, &traversal.trail.encode())?,
    }
    if traversal.best.is_valid() {
        memory.write(stack + stack::COMMITTED, traversal.best.bytes())?;
    }
    Ok(Stop {
        is_candidate: candidate.is_some(),
        hit: candidate.map_or(traversal.best, |it| it.hit),
    })
}

/// Traverses until a shader is due, and returns that shader (raytracing.md 4.2).
pub(super) fn trace_async(
    memory: &mut Memory,
    globals: &Globals,
    request: Request,
    null_shaders_spawn_handler: bool,
) -> Result<(Stop, Callee)> {
    let stack = request.stack;
    let mut traversal = begin(memory, globals, request)?;
    // A ray query has no use for records, and Mesa leaves garbage there.
    for record in [0, 1].map(|index| globals.hit_record(traversal.ray.hit_group(index, 0))) {
        if !record.is_multiple_of(16) {
            return Err(refuse(format!("the hit record at {record:#x} is not 16-aligned")));
        }
    }
    while let Some(candidate) = traversal.next_candidate(memory)? {
        let is_triangle = candidate.hit.is_triangle();
        let ty = Some(if is_triangle { ShaderType::AnyHit } else { ShaderType::Intersection });
        let record = globals.hit_record(candidate.hit.group(globals.format)).wrapping_add(8);
        let callee = match Callee::at(memory, record, globals.address, ty)? {
            Some(callee) => callee,
            None if null_shaders_spawn_handler => Callee::handler(memory, globals.address, ty)?,
            None => {
                if is_triangle {
                    traversal.commit(candidate.hit);
                }
                continue;
            }
        };
        present(memory, stack, &traversal, &candidate)?;
        memory.write(stack + stack::COMMITTED, traversal.best.bytes())?;
        return Ok((Stop { hit: candidate.hit, is_candidate: true }, callee));
    }

    // Only the world ray, and a closest-hit shader's committed hit, can be relied on from here.
    let Traversal { ray, best, .. } = traversal;
    let key = noise::mix(request.salt.into(), stack);
    memory.write(stack, noise::bytes(key, stack::WORLD_RAY as usize))?;
    let rest = (stack::BYTES - stack::OBJECT_RAY) as usize;
    memory.write(stack + stack::OBJECT_RAY, noise::bytes(!key, rest))?;
    let (record, ty) = match best.is_valid() {
        false => (Some(globals.miss_record(ray.miss())), ShaderType::Miss),
        true if ray.has(RayFlag::SkipClosestHit) => (None, ShaderType::ClosestHit),
        true => {
            memory.write(stack + stack::COMMITTED, best.bytes())?;
            (Some(globals.hit_record(best.group(globals.format))), ShaderType::ClosestHit)
        }
    };
    let callee = record.map(|record| Callee::at(memory, record, globals.address, Some(ty)));
    let callee = match callee.transpose()?.flatten() {
        Some(callee) => callee,
        None => Callee::handler(memory, globals.address, Some(ty))?,
    };
    Ok((Stop { hit: best, is_candidate: false }, callee))
}
