//! A translated shader that the caller changes is verified like any other.

use xelift::cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, Opcode, TrapCode, Value,
};
use xelift::spirv::{Module, Source};
use xelift::{Compiler, ErrorKind, Pipeline, Shader, Target};

/// Takes the function, its last addition with the operands, and its last instruction.
type Edit = fn(&mut Function, Inst, [Value; 2], Inst);

fn outcome(mut shader: Shader, edit: Edit) -> Option<ErrorKind> {
    let f = &mut shader.function;
    let all = Vec::from_iter(f.layout.blocks().flat_map(|block| f.layout.block_insts(block)));
    let add = *all.iter().rfind(|&&inst| f.dfg.insts[inst].opcode() == Opcode::Iadd).unwrap();
    edit(f, add, f.dfg.inst_args(add).try_into().unwrap(), all[all.len() - 1]);
    let pipeline =
        Pipeline::from_modules([xelift::Module { shaders: vec![shader], helpers: vec![] }]);
    Compiler::new(Target::Xe2).compile(&pipeline).err().map(|error| error.kind())
}

#[test]
fn edits_in_place_are_verified_however_the_shader_was_got() {
    let module =
        Module::parse(include_bytes!("../../cases/aliased-binding/main.rgen.spv")).unwrap();
    let (entry, compiler) = (&module.entry_points()[0], Compiler::new(Target::Xe2));
    let (sources, mut pipeline) = ([Source::new(&module, entry)], Pipeline::new());
    let id = pipeline.add_spirv(&compiler, &sources).unwrap()[0];
    let shaders = [
        module.translate(entry, &[]).unwrap(),
        compiler.translate(&sources).unwrap().remove(0),
        pipeline.shader(id).clone(),
    ];
    let valid: [Edit; 2] = [
        |f, add, [a, b], _| _ = f.replace(add).uadd_overflow_trap(a, b, TrapCode::INTEGER_OVERFLOW),
        |f, _, _, last| _ = f.replace(last).trap(TrapCode::INTEGER_OVERFLOW),
    ];
    let invalid: [Edit; 4] = [
        |f, add, args, _| {
            f.dfg.insts[add] = InstructionData::Binary { opcode: Opcode::UaddSat, args }
        },
        |f, add, args, _| f.dfg.insts[add] = InstructionData::Binary { opcode: Opcode::Fadd, args },
        |f, add, _, _| f.dfg.inst_args_mut(add)[0] = f.dfg.first_result(add),
        |f, _, _, last| f.layout.remove_inst(last),
    ];
    for shader in shaders {
        assert_eq!(valid.map(|edit| outcome(shader.clone(), edit)), [None; 2]);
        assert_eq!(
            invalid.map(|edit| outcome(shader.clone(), edit)),
            [Some(ErrorKind::Invalid); 4]
        );
    }
}
