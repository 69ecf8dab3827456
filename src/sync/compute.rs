//! What synchronisation does for a compute kernel alone: it settles which accesses go to shared
//! memory, and drops the fences that order nothing.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Function, Inst, Opcode};

use crate::analysis::MemoryRegions;
use crate::ir::{Class, Intrinsic, Intrinsics, MemoryRegion, instructions};
use crate::{Error, ErrorKind, Result};

/// Makes each access to shared memory declare so, since expansion may hide where its address came
/// from.
pub(super) fn declare_shared(function: &mut Function, regions: &MemoryRegions) -> Result<()> {
    let mut shared = Vec::new();
    for inst in instructions(function) {
        match regions.region_of_access(function, inst) {
            Some(MemoryRegion::Shared) if is_wide_update(function, inst) => {
                let message = "a 64-bit atomic update of shared memory is not supported";
                return Err(Error::new(ErrorKind::Unsupported, message).at(function, inst));
            }
            Some(MemoryRegion::Shared) => shared.push(inst),
            Some(MemoryRegion::Unknown) if regions.shared_address_escapes() => {
                let message = "this access may or may not go to shared memory";
                return Err(Error::new(ErrorKind::Invalid, message)
                    .with_help(
                        "a shared address is stored or mixed with others, so declare the region",
                    )
                    .at(function, inst));
            }
            _ => {}
        }
    }
    shared.into_iter().for_each(|inst| MemoryRegion::Shared.redeclare(&mut function.dfg, inst));
    Ok(())
}

fn is_wide_update(function: &Function, inst: Inst) -> bool {
    let dfg = &function.dfg;
    matches!(dfg.insts[inst].opcode(), Opcode::AtomicRmw | Opcode::AtomicCas)
        && dfg.value_type(dfg.first_result(inst)) == I64
}

/// All threads of a workgroup run this one kernel. So a fence for the workgroup has nothing to order
/// on a port that the kernel never writes to. A foreign call may write to any.
pub(super) fn drop_idle_fences(
    function: &mut Function,
    intrinsics: &Intrinsics,
    regions: &MemoryRegions,
) {
    let (mut writes_shared, mut writes_memory) = (false, false);
    let (mut reads_images, mut writes_images) = (false, false);
    let mut fences = Vec::new();
    for inst in instructions(function) {
        if let Some(called) = intrinsics.called_by(&function.dfg, inst) {
            reads_images |= called.accesses_storage_image();
            writes_images |= called.class() == Class::ImageWrite;
            fences.extend((called.class() == Class::Fence).then_some((inst, called)));
        } else if function.dfg.insts[inst].opcode().is_call() {
            return;
        } else if function.dfg.insts[inst].opcode().can_store() {
            match regions.region_of_access(function, inst) {
                Some(MemoryRegion::Shared) => writes_shared = true,
                Some(MemoryRegion::Private | MemoryRegion::SyncStack) | None => {}
                Some(_) => writes_memory = true,
            }
        }
    }
    for (inst, fence) in fences {
        let is_idle = match fence {
            Intrinsic::SharedFence => !writes_shared,
            Intrinsic::WorkgroupFence => !writes_memory,
            Intrinsic::WorkgroupImageFence => !writes_images,
            Intrinsic::DeviceImageFence => !reads_images,
            _ => false,
        };
        if is_idle {
            function.layout.remove_inst(inst);
        }
    }
}
