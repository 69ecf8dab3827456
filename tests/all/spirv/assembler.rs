//! Writes small modules word by word, so that the tests need no shader compiler.

use std::collections::HashMap;

use spirv::{BuiltIn, Decoration, ExecutionModel, Op, StorageClass};

pub type Id = u32;

/// The entry point's function, which [`Assembler::new`] opens.
pub const MAIN: Id = 1;
/// GLSL.std.450.
pub const GLSL: Id = 2;

pub struct Assembler {
    pub model: ExecutionModel,
    pub name: &'static str,
    preamble: Vec<u32>,
    annotations: Vec<u32>,
    declarations: Vec<u32>,
    code: Vec<u32>,
    interface: Vec<Id>,
    declared: HashMap<(Op, Vec<u32>), Id>,
    bound: u32,
}

fn append(section: &mut Vec<u32>, op: Op, parts: &[&[u32]]) {
    let operands = parts.concat();
    section.push((operands.len() as u32 + 1) << 16 | op as u32);
    section.extend(operands);
}

pub fn string(text: &str) -> Vec<u32> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(text.len() / 4 * 4 + 4, 0);
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

impl Assembler {
    pub fn new() -> Self {
        let mut this = Self {
            model: ExecutionModel::RayGenerationKHR,
            name: "main",
            preamble: Vec::new(),
            annotations: Vec::new(),
            declarations: Vec::new(),
            code: Vec::new(),
            interface: Vec::new(),
            declared: HashMap::new(),
            bound: GLSL + 1,
        };
        this.open_function(MAIN);
        this
    }

    pub fn id(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    /// A capability, an extension or an execution mode.
    pub fn require(&mut self, op: Op, operands: &[u32]) {
        append(&mut self.preamble, op, &[operands]);
    }

    pub fn decorate(&mut self, id: Id, decoration: Decoration, values: &[u32]) {
        append(&mut self.annotations, Op::Decorate, &[&[id, decoration as u32], values]);
    }

    /// A type, or a constant whose first operand is its type. Each is declared once.
    pub fn declare(&mut self, op: Op, operands: &[u32]) -> Id {
        if let Some(&id) = self.declared.get(&(op, operands.to_vec())) {
            return id;
        }
        let id = self.id();
        let (before, after) = operands.split_at(usize::from(!op.is_type()));
        append(&mut self.declarations, op, &[before, &[id], after]);
        self.declared.insert((op, operands.to_vec()), id);
        id
    }

    pub fn uint(&mut self) -> Id {
        self.declare(Op::TypeInt, &[32, 0])
    }

    pub fn number(&mut self, value: u32) -> Id {
        let uint = self.uint();
        self.declare(Op::Constant, &[uint, value])
    }

    pub fn array(&mut self, element: Id, length: u32) -> Id {
        let length = self.number(length);
        self.declare(Op::TypeArray, &[element, length])
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.declare(Op::TypePointer, &[class as u32, pointee])
    }

    pub fn global(&mut self, class: StorageClass, ty: Id) -> Id {
        let (pointer, id) = (self.pointer(class, ty), self.id());
        append(&mut self.declarations, Op::Variable, &[&[pointer, id, class as u32]]);
        self.interface.push(id);
        id
    }

    pub fn resource(&mut self, class: StorageClass, ty: Id, binding: u32) -> Id {
        let variable = self.global(class, ty);
        self.decorate(variable, Decoration::DescriptorSet, &[0]);
        self.decorate(variable, Decoration::Binding, &[binding]);
        variable
    }

    /// A storage buffer that holds an array of elements, eight bytes apart.
    pub fn buffer(&mut self, element: Id, binding: u32) -> Id {
        let array = self.declare(Op::TypeRuntimeArray, &[element]);
        self.decorate(array, Decoration::ArrayStride, &[8]);
        let block = self.declare(Op::TypeStruct, &[array]);
        let offset = [block, 0, Decoration::Offset as u32, 0];
        append(&mut self.annotations, Op::MemberDecorate, &[&offset]);
        self.resource(StorageClass::StorageBuffer, block, binding)
    }

    pub fn element(&mut self, buffer: Id, ty: Id, index: Id) -> Id {
        let (pointer, zero) = (self.pointer(StorageClass::StorageBuffer, ty), self.number(0));
        self.value(Op::AccessChain, pointer, &[buffer, zero, index])
    }

    pub fn builtin(&mut self, builtin: BuiltIn, ty: Id) -> Id {
        let variable = self.global(StorageClass::Input, ty);
        self.decorate(variable, Decoration::BuiltIn, &[builtin as u32]);
        self.value(Op::Load, ty, &[variable])
    }

    pub fn launch_x(&mut self) -> Id {
        let uint = self.uint();
        let vector = self.declare(Op::TypeVector, &[uint, 3]);
        let id = self.builtin(BuiltIn::LaunchIdKHR, vector);
        self.value(Op::CompositeExtract, uint, &[id, 0])
    }

    /// An instruction of any number, without operands.
    pub fn raw_effect(&mut self, opcode: u16) {
        self.code.push(1 << 16 | u32::from(opcode));
    }

    pub fn effect(&mut self, op: Op, operands: &[u32]) {
        append(&mut self.code, op, &[operands]);
    }

    pub fn value(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.id();
        append(&mut self.code, op, &[&[ty, id], operands]);
        id
    }

    pub fn call(&mut self, function: Id) {
        let void = self.declare(Op::TypeVoid, &[]);
        self.value(Op::FunctionCall, void, &[function]);
    }

    fn open_function(&mut self, id: Id) {
        let void = self.declare(Op::TypeVoid, &[]);
        let (signature, label) = (self.declare(Op::TypeFunction, &[void]), self.id());
        self.effect(Op::Function, &[void, id, 0, signature]);
        self.effect(Op::Label, &[label]);
    }

    fn close_function(&mut self) {
        self.effect(Op::Return, &[]);
        self.effect(Op::FunctionEnd, &[]);
    }

    /// Returns from the open function, and opens another without parameters.
    pub fn next_function(&mut self, id: Id) {
        self.close_function();
        self.open_function(id);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.close_function();
        let mut words = vec![spirv::MAGIC_NUMBER, 0x1_0400, 0, self.bound, 0];
        words.extend(self.preamble);
        append(&mut words, Op::ExtInstImport, &[&[GLSL], &string("GLSL.std.450")]);
        let start = [self.model as u32, MAIN];
        append(&mut words, Op::EntryPoint, &[&start, &string(self.name), &self.interface]);
        words.extend([self.annotations, self.declarations, self.code].concat());
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }
}
