//! Bindless thread dispatch: lanes wait here, by shader record, to be made into threads.

use xelift_isa::{RegisterFile, Target};

use super::fault::{Fault, FaultKind, Result};
use super::memory::Memory;
use super::options::Grouping;
use super::stack_ids::{HeldIds, Ray};

/// What a spawned thread finds in dword 3 of r0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ShaderType {
    AnyHit,
    ClosestHit,
    Miss,
    Intersection,
}

/// A kernel start pointer (raytracing.md 3.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ksp(u64);

impl Ksp {
    pub(super) fn kernel(self) -> u32 {
        self.0 as u32 & !63
    }

    fn lanes(self) -> usize {
        if self.0 & 1 << 4 == 0 { 16 } else { 8 }
    }
}

/// All that the lanes of one spawned thread have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Callee {
    pub ksp: Ksp,
    pub globals: u64,
    /// The address of the record's local arguments. It is undefined for the call-stack handler
    /// (raytracing.md D7).
    pub local_arguments: Option<u64>,
    /// The shader type is undefined for a spawn by software (raytracing.md D6).
    pub shader_type: Option<ShaderType>,
}

impl Callee {
    /// The shader whose KSP is at `address`, unless that is null.
    pub(super) fn at(
        memory: &Memory,
        address: u64,
        globals: u64,
        shader_type: Option<ShaderType>,
    ) -> Result<Option<Self>> {
        if !address.is_multiple_of(8) {
            let message = format!("the shader record at {address:#x} is not 8-aligned");
            return Err(Fault::new(FaultKind::RayTracing, message));
        }
        let ksp = Ksp(u64::from_le_bytes(memory.read_array(address)?));
        let local_arguments = Some(address.wrapping_add(8 * (ksp.0 & 7)));
        Ok((ksp.0 != 0).then_some(Self { ksp, globals, local_arguments, shader_type }))
    }

    /// The call-stack handler, which stands in for null shaders.
    pub(super) fn handler(
        memory: &Memory,
        globals: u64,
        shader_type: Option<ShaderType>,
    ) -> Result<Self> {
        let handler = Self::at(memory, globals.wrapping_add(8), globals, shader_type)?;
        handler.map(|handler| Self { local_arguments: None, ..handler }).ok_or_else(|| {
            Fault::new(FaultKind::RayTracing, "the call-stack handler is needed, but is null")
        })
    }

    /// The lowest of the KSP's four bits that ask for registers. The handler's lie one lower.
    fn register_shift(self, target: Target) -> u32 {
        let is_handler = self.local_arguments.is_none();
        60 - u32::from(is_handler && target.description().has_variable_registers())
    }

    pub(super) fn register_file(self, target: Target) -> Option<RegisterFile> {
        RegisterFile::of_code(target, (self.ksp.0 >> self.register_shift(target)) as u32 & 15)
    }

    pub(super) fn check(self, target: Target) -> Result<()> {
        // Mesa puts Xe3's register count there on every generation.
        let reserved = !(15 << self.register_shift(target)) & u64::MAX << 32 | 1 << 5;
        let problem = match self.ksp {
            Ksp(bits) if bits & 1 << 3 != 0 => "asks for pushed arguments",
            Ksp(bits) if bits & reserved != 0 => "has reserved bits set",
            _ if self.register_file(target).is_none() => "asks for a reserved number of registers",
            ksp if ksp.lanes() < target.lanes() as usize => "is narrower than the target",
            _ => return Ok(()),
        };
        let message = format!("the kernel start pointer {:#x} {problem}", self.ksp.0);
        Err(Fault::new(FaultKind::RayTracing, message))
    }
}

struct Queue {
    core: usize,
    callee: Callee,
    rays: Vec<Ray>,
}

/// A thread that is ready to start.
pub(super) struct SpawnedThread {
    pub core: usize,
    pub callee: Callee,
    pub held_ids: HeldIds,
}

#[derive(Default)]
pub(super) struct Spawner {
    /// The waiting lanes, in a queue for each core and callee. No queue is empty.
    queues: Vec<Queue>,
}

impl Spawner {
    pub(super) fn push(&mut self, core: usize, callee: Callee, ray: Ray) {
        match self.queues.iter_mut().find(|queue| queue.callee == callee && queue.core == core) {
            Some(queue) => queue.rays.push(ray),
            None => self.queues.push(Queue { core, callee, rays: vec![ray] }),
        }
    }

    /// A thread from a queue that can fill one, if there is such a queue.
    pub(super) fn take_full(
        &mut self,
        grouping: Grouping,
        rng: &mut fastrand::Rng,
    ) -> Option<SpawnedThread> {
        let count = self.queues.len();
        let first = rng.usize(..count.max(1));
        let index = (first..count).chain(0..first).find(|&index| {
            self.queues[index].rays.len() >= self.queues[index].callee.ksp.lanes()
        })?;
        Some(self.take(index, grouping, rng))
    }

    /// A thread from the longest queue, if any lane waits.
    pub(super) fn take_any(
        &mut self,
        grouping: Grouping,
        rng: &mut fastrand::Rng,
    ) -> Option<SpawnedThread> {
        let index = (0..self.queues.len()).max_by_key(|&index| self.queues[index].rays.len())?;
        Some(self.take(index, grouping, rng))
    }

    fn take(&mut self, index: usize, grouping: Grouping, rng: &mut fastrand::Rng) -> SpawnedThread {
        let queue = &mut self.queues[index];
        let mut lanes: [usize; 16] = std::array::from_fn(|lane| lane);
        let lanes = &mut lanes[..queue.callee.ksp.lanes()];
        let mut count = lanes.len().min(queue.rays.len());
        if grouping == Grouping::Scattered {
            rng.shuffle(lanes);
            if rng.u8(..4) == 0 {
                count = rng.usize(1..=count);
            }
        }
        let mut held_ids = HeldIds::default();
        for (&lane, ray) in lanes.iter().zip(queue.rays.drain(..count)) {
            held_ids.put(lane, ray);
        }
        let group = SpawnedThread { core: queue.core, callee: queue.callee, held_ids };
        if queue.rays.is_empty() {
            self.queues.swap_remove(index);
        }
        group
    }
}
