//! Edits of compiled code, for probes that need a message which the compiler never sends.

use xelift::CompiledPipeline;
use xelift::device::Fault;
use xelift_isa::{
    Descriptor, Exec, Grf, Inst, Message, Operation, Payload, RegisterFile, Send, Unit, decode,
    encode,
};

/// Edits the messages of one kernel, which it gets in the order of the code.
pub type Patch = fn(&mut [(Exec, Send)]);

/// Patches every kernel. A `send` is never compacted, so no instruction moves.
pub fn apply(patch: Patch, compiled: &mut CompiledPipeline) -> Result<(), Fault> {
    let (target, mut code) = (compiled.target(), compiled.code().to_vec());
    for kernel in compiled.kernels() {
        let (mut places, mut messages, mut offset) = (Vec::new(), Vec::new(), kernel.range.start);
        while offset < kernel.range.end {
            let (inst, length) =
                decode(target, &code[offset..]).map_err(|error| Fault::usage(error.to_string()))?;
            if let Operation::Send(send) = inst.op {
                places.push((offset..offset + length, inst));
                messages.push((inst.exec, send));
            }
            offset += length;
        }
        patch(&mut messages);
        for ((bytes, inst), (exec, send)) in places.into_iter().zip(messages) {
            let patched = Inst { exec, op: Operation::Send(send), ..inst };
            code[bytes].copy_from_slice(&encode(target, &patched).to_le_bytes());
        }
    }
    if code == compiled.code() {
        return Err(Fault::usage("the probe finds no instruction to patch"));
    }
    compiled.replace_code(code);
    Ok(())
}

/// Makes a synchronous trace respond in the registers of the first load that has a value for each
/// lane. The shader then sees the response as a change of that value.
pub fn expose_response(messages: &mut [(Exec, Send)]) {
    let mut loaded = None;
    for (exec, send) in messages {
        match send.unit {
            Unit::Ugm if !exec.no_mask => loaded = loaded.or(send.dst),
            Unit::Rta => send.dst = loaded.or(send.dst),
            _ => {}
        }
    }
}

/// Makes the first store of one dword for each lane write the dwords of r0.
pub fn expose_r0(messages: &mut [(Exec, Send)]) {
    let stores_dwords = |send: &Send| (send.unit, send.src1_length) == (Unit::Ugm, 1);
    if let Some((_, send)) = messages.iter_mut().find(|(_, send)| stores_dwords(send)) {
        send.src1 = Some(Grf(0));
    }
}

/// Gives each fence before a trace or a spawn the descriptor that Mesa uses.
pub fn use_mesas_fence(messages: &mut [(Exec, Send)]) {
    for (_, send) in messages {
        if send.is_fence() && send.descriptor == Descriptor::Immediate(0x0210_021F) {
            send.descriptor = Descriptor::Immediate(0x0214_031F);
        }
    }
}

/// Xe-HPG: sends a kernel's last spawn or release as a message of 16 lanes, whose upper 8 are
/// disabled. The stack IDs stay in the header's second register. No wait guards the registers that
/// src1 gains, so an earlier message cannot be widened, nor one whose src1 has no room.
pub fn widen_last_spawn(messages: &mut [(Exec, Send)]) {
    const HEADER_GRFS: u8 = 2;
    const RECORD_GRFS: u8 = 4;
    if let Some((exec, send)) = messages.iter_mut().rfind(|(_, send)| send.unit == Unit::Btd)
        && let (Payload::At(Grf(header)), Some(Grf(records))) = (send.src0, send.src1)
        && records + RECORD_GRFS
            <= if header > records { header } else { RegisterFile::USUAL_GRFS as u8 }
    {
        let message = Message::Spawn { simd16: true }.with_lengths(HEADER_GRFS, 0);
        send.descriptor = Descriptor::Immediate(message.encode());
        (exec.size, send.src1_length) = (16, RECORD_GRFS);
    }
}
