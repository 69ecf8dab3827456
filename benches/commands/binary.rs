//! A SPIR-V module of any size.

use spirv::{
    AddressingModel, Capability, Decoration, ExecutionModel, MemoryModel, Op, StorageClass,
};

struct Writer {
    words: Vec<u32>,
    bound: u32,
}

impl Writer {
    fn op(&mut self, op: Op, operands: &[u32]) {
        self.words.push((operands.len() as u32 + 1) << 16 | op as u32);
        self.words.extend(operands);
    }

    fn id(&mut self) -> u32 {
        self.bound += 1;
        self.bound - 1
    }

    fn value(&mut self, op: Op, ty: u32, operands: &[u32]) -> u32 {
        let id = self.id();
        self.op(op, &[&[ty, id], operands].concat());
        id
    }
}

/// A raygen shader of about this many instructions, in the style of unoptimised GLSL:
/// `if (x < data[i]) data[i] = x = x * data[i] + x;` for each `i`.
pub fn module(size: usize) -> Vec<u8> {
    const STEP: usize = 16;
    let w = &mut Writer { words: vec![spirv::MAGIC_NUMBER, 0x1_0400, 0, 0, 0], bound: 1 };
    let [main, void, signature, boolean, integer, float, array, block] = [(); _].map(|()| w.id());
    let [to_block, to_element, to_local, buffer, entry] = [(); _].map(|()| w.id());
    let (shared, local) = (StorageClass::StorageBuffer as u32, StorageClass::Function as u32);

    w.op(Op::Capability, &[Capability::RayTracingKHR as u32]);
    let extension = b"SPV_KHR_ray_tracing\0".as_chunks().0.iter().copied().map(u32::from_le_bytes);
    w.op(Op::Extension, &extension.collect::<Vec<_>>());
    w.op(Op::MemoryModel, &[AddressingModel::Logical as u32, MemoryModel::GLSL450 as u32]);
    let name = u32::from_le_bytes(*b"main");
    w.op(Op::EntryPoint, &[ExecutionModel::RayGenerationKHR as u32, main, name, 0, buffer]);
    w.op(Op::Decorate, &[array, Decoration::ArrayStride as u32, 4]);
    w.op(Op::Decorate, &[block, Decoration::Block as u32]);
    w.op(Op::MemberDecorate, &[block, 0, Decoration::Offset as u32, 0]);
    w.op(Op::Decorate, &[buffer, Decoration::DescriptorSet as u32, 0]);
    w.op(Op::Decorate, &[buffer, Decoration::Binding as u32, 0]);
    w.op(Op::TypeVoid, &[void]);
    w.op(Op::TypeFunction, &[signature, void]);
    w.op(Op::TypeBool, &[boolean]);
    w.op(Op::TypeInt, &[integer, 32, 0]);
    w.op(Op::TypeFloat, &[float, 32]);
    w.op(Op::TypeRuntimeArray, &[array, float]);
    w.op(Op::TypeStruct, &[block, array]);
    w.op(Op::TypePointer, &[to_block, shared, block]);
    w.op(Op::TypePointer, &[to_element, shared, float]);
    w.op(Op::TypePointer, &[to_local, local, float]);
    w.op(Op::Variable, &[to_block, buffer, shared]);
    let one = w.value(Op::Constant, float, &[1f32.to_bits()]);
    let indices: Vec<_> =
        (0..size / STEP).map(|index| w.value(Op::Constant, integer, &[index as u32])).collect();

    w.op(Op::Function, &[void, main, 0, signature]);
    w.op(Op::Label, &[entry]);
    let x = w.value(Op::Variable, to_local, &[local, one]);
    for &index in &indices {
        let (then, merge) = (w.id(), w.id());
        let element = w.value(Op::AccessChain, to_element, &[buffer, indices[0], index]);
        let operands = [x, element].map(|from| w.value(Op::Load, float, &[from]));
        let is_less = w.value(Op::FOrdLessThan, boolean, &operands);
        w.op(Op::SelectionMerge, &[merge, 0]);
        w.op(Op::BranchConditional, &[is_less, then, merge]);
        w.op(Op::Label, &[then]);
        let operands = [x, element].map(|from| w.value(Op::Load, float, &[from]));
        let product = w.value(Op::FMul, float, &operands);
        let sum = w.value(Op::FAdd, float, &[product, operands[0]]);
        [x, element].into_iter().for_each(|to| w.op(Op::Store, &[to, sum]));
        w.op(Op::Branch, &[merge]);
        w.op(Op::Label, &[merge]);
    }
    w.op(Op::Return, &[]);
    w.op(Op::FunctionEnd, &[]);
    w.words[3] = w.bound;
    w.words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
