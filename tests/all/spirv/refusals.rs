//! What is refused, by which name and at which word, and what is large but must not be.

use spirv::{BuiltIn, ExecutionMode, ExecutionModel, Op, StorageClass};
use xelift::cranelift_codegen::{settings, verify_function};
use xelift::spirv::{Module, Source};
use xelift::{Compiler, ErrorKind, Pipeline, Result, Shader, Stage, Target};

use super::assembler::{Assembler, Id, MAIN, string};

fn assemble(build: impl FnOnce(&mut Assembler)) -> Vec<u8> {
    let mut module = Assembler::new();
    build(&mut module);
    module.finish()
}

fn translate(bytes: &[u8]) -> Result<Shader> {
    let module = Module::parse(bytes)?;
    module.translate(&module.entry_points()[0], &[])
}

/// Returns the opcode at the error's offset.
#[track_caller]
fn refused(kind: ErrorKind, phrase: &str, build: impl FnOnce(&mut Assembler)) -> Option<Op> {
    let bytes = assemble(build);
    let error = translate(&bytes).unwrap_err();
    assert!(error.kind() == kind && error.message().contains(phrase), "{error:?}");
    let at = 4 * error.location().unwrap().bits() as usize;
    Op::from_u32(u16::from_le_bytes([bytes[at], bytes[at + 1]]).into())
}

#[test]
fn features_are_refused_by_name() {
    let unsupported =
        |name, build: fn(&mut Assembler)| refused(ErrorKind::Unsupported, name, build);
    let at = unsupported("SPV_NV_ray_tracing", |m| {
        m.require(Op::Extension, &string("SPV_NV_ray_tracing"))
    });
    assert_eq!(at, Some(Op::Extension));
    unsupported("Fragment stage", |m| m.model = ExecutionModel::Fragment);
    unsupported("OriginUpperLeft", |m| {
        m.require(Op::ExecutionMode, &[MAIN, ExecutionMode::OriginUpperLeft as u32]);
    });
    unsupported("a float type of 8 bits", |m| {
        let narrow = m.declare(Op::TypeFloat, &[8]);
        m.value(Op::Undef, narrow, &[]);
    });
    unsupported("OpenCL.std", |m| {
        m.require(Op::ExtInstImport, &[&[0], &*string("OpenCL.std")].concat())
    });
    let at = unsupported("OpGroupNonUniformElect beyond a subgroup", |m| {
        let (bool, scope) = (m.declare(Op::TypeBool, &[]), m.number(2));
        m.value(Op::GroupNonUniformElect, bool, &[scope]);
    });
    assert_eq!(at, Some(Op::GroupNonUniformElect));
    let at = unsupported("SampleId", |m| {
        let uint = m.uint();
        m.builtin(BuiltIn::SampleId, uint);
    });
    assert_eq!(at, Some(Op::Variable));
    unsupported("Output storage class", |m| {
        let uint = m.uint();
        let shared = m.global(StorageClass::Output, uint);
        m.value(Op::Load, uint, &[shared]);
    });
}

#[test]
fn what_the_entry_point_does_not_use_is_ignored() {
    let module = assemble(|m| {
        let odd = m.declare(Op::TypeInt, &[24, 0]);
        m.global(StorageClass::Output, odd);
        let unused = m.id();
        m.next_function(unused);
        m.effect(Op::EmitVertex, &[]);
    });
    translate(&module).unwrap();
}

#[test]
fn only_the_entry_point_that_needs_a_feature_is_refused() {
    const UNKNOWN: u16 = 0xfff0;
    /// Takes the ID of the foreign instruction set.
    type Use = fn(&mut Assembler, Id);
    let uses: [(&str, Use); 2] = [
        ("opcode 65520", |m, _| m.raw_effect(UNKNOWN)),
        ("SPV_AMD_gcn_shader", |m, set| {
            let uint = m.uint();
            m.value(Op::ExtInst, uint, &[set, 3]);
        }),
    ];
    for (name, use_feature) in uses {
        let bytes = assemble(|m| {
            let (set, other) = (m.id(), m.id());
            m.require(Op::Capability, &[UNKNOWN.into()]);
            m.require(Op::Extension, &string("SPV_AMD_gcn_shader"));
            m.require(Op::ExtInstImport, &[&[set], &*string("SPV_AMD_gcn_shader")].concat());
            m.require(Op::Decorate, &[other, UNKNOWN.into()]);
            let start = [ExecutionModel::MissKHR as u32, other];
            m.require(Op::EntryPoint, &[&start, &*string("other")].concat());
            m.next_function(other);
            use_feature(m, set);
        });
        let module = Module::parse(&bytes).unwrap();
        let translate = |name, stage| module.translate(module.entry_point(name, stage)?, &[]);
        translate("main", Stage::RayGen).unwrap();
        let error = translate("other", Stage::Miss).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.message().contains(name),
            "{error}"
        );
    }
}

#[test]
fn a_runtime_array_can_be_undefined_but_not_loaded() {
    let types = |m: &mut Assembler| {
        let uint = m.uint();
        let array = m.declare(Op::TypeRuntimeArray, &[uint]);
        (uint, array, m.declare(Op::TypeStruct, &[uint, array]))
    };
    let undefined = assemble(|m| {
        let (uint, array, block) = types(m);
        m.value(Op::Undef, array, &[]);
        let whole = m.declare(Op::Undef, &[block]);
        m.value(Op::CompositeExtract, uint, &[whole, 0]);
    });
    translate(&undefined).unwrap();
    for class in [StorageClass::StorageBuffer, StorageClass::Private] {
        refused(ErrorKind::Invalid, "runtime array", |m| {
            let (_, _, block) = types(m);
            let variable = m.resource(class, block, 0);
            m.value(Op::Load, block, &[variable]);
        });
    }
}

#[test]
fn ray_queries_cannot_be_copied() {
    let holders: [fn(&mut Assembler, Id) -> Id; 3] = [
        |_, query| query,
        |m, query| m.array(query, 2),
        |m, query| m.declare(Op::TypeStruct, &[query]),
    ];
    for holder in holders {
        for op in [Op::Load, Op::Undef, Op::CopyMemory] {
            refused(ErrorKind::Invalid, "a ray query cannot be", |m| {
                let query = m.declare(Op::TypeRayQueryKHR, &[]);
                let ty = holder(m, query);
                let [from, to] = [(); 2].map(|()| m.global(StorageClass::Private, ty));
                let value = match op {
                    Op::CopyMemory => return m.effect(op, &[to, from]),
                    Op::Load => m.value(op, ty, &[from]),
                    _ => m.declare(op, &[ty]),
                };
                m.effect(Op::Store, &[to, value]);
            });
        }
    }
}

#[test]
fn damaged_frames_give_their_offset() {
    let module = assemble(|_| {});
    for length in 0..module.len() {
        let error = translate(&module[..length]).unwrap_err();
        assert!(error.location().unwrap().bits() as usize <= (length / 4).max(5), "{error:?}");
    }
    let error = translate(b"#version 460\nvoid main() {}\n").unwrap_err();
    assert!(error.message().contains("not SPIR-V") && error.help().unwrap().contains("glslc"));
}

fn condition(m: &mut Assembler) -> Id {
    let (bool, operands) = (m.declare(Op::TypeBool, &[]), [m.launch_x(), m.number(0)]);
    m.value(Op::IEqual, bool, &operands)
}

#[test]
fn broken_rules_are_caught() {
    let invalid = |phrase, build: fn(&mut Assembler)| refused(ErrorKind::Invalid, phrase, build);
    assert_eq!(invalid("calls itself", |m| m.call(MAIN)), Some(Op::FunctionCall));
    let at = invalid("wrong type", |m| {
        let (uint, x, condition) = (m.uint(), m.launch_x(), condition(m));
        m.value(Op::IAdd, uint, &[x, condition]);
    });
    assert_eq!(at, Some(Op::IAdd));
    let at = invalid("where it is not defined", |m| {
        let (condition, uint, [arm, join]) = (condition(m), m.uint(), [m.id(), m.id()]);
        m.effect(Op::BranchConditional, &[condition, arm, join]);
        m.effect(Op::Label, &[arm]);
        let x = m.launch_x();
        m.effect(Op::Branch, &[join]);
        m.effect(Op::Label, &[join]);
        m.value(Op::Not, uint, &[x]);
    });
    assert_eq!(at, Some(Op::Not));
    invalid("not a pointer to a type", |m| {
        // The pointer type takes the next ID, and the variable the one after.
        let itself = m.id() + 2;
        assert_eq!(m.global(StorageClass::Private, itself), itself);
    });
    invalid("two ways in", |m| {
        let (condition, [a, b, exit]) = (condition(m), [m.id(), m.id(), m.id()]);
        for (first, second, label) in [(a, b, a), (b, exit, b), (a, exit, exit)] {
            m.effect(Op::BranchConditional, &[condition, first, second]);
            m.effect(Op::Label, &[label]);
        }
    });
}

/// Unrolling the second loop comes back to the latch of the first, after that loop was closed.
#[test]
fn loops_that_overlap_become_valid_clif() {
    let module = assemble(|m| {
        let (uint, bool) = (m.uint(), m.declare(Op::TypeBool, &[]));
        let (condition, [zero, one, two]) = (condition(m), [0, 1, 2].map(|n| m.number(n)));
        let counter = m.global(StorageClass::Private, uint);
        let total = m.global(StorageClass::Private, uint);
        let increment = |m: &mut Assembler, variable| {
            let old = m.value(Op::Load, uint, &[variable]);
            let new = m.value(Op::IAdd, uint, &[old, one]);
            m.effect(Op::Store, &[variable, new]);
        };
        let [first, second, body, latch, exit] = [(); 5].map(|()| m.id());
        let then = |m: &mut Assembler, op, operands: &[Id], label| {
            m.effect(op, operands);
            m.effect(Op::Label, &[label]);
        };
        then(m, Op::Branch, &[first], first);
        increment(m, total);
        m.effect(Op::Store, &[counter, zero]);
        then(m, Op::Branch, &[second], second);
        let round = m.value(Op::Load, uint, &[counter]);
        let goes_on = m.value(Op::ULessThan, bool, &[round, two]);
        then(m, Op::BranchConditional, &[goes_on, body, exit], body);
        then(m, Op::BranchConditional, &[condition, first, latch], latch);
        increment(m, counter);
        then(m, Op::Branch, &[second], exit);
    });
    let flags = settings::Flags::new(settings::builder());
    verify_function(&translate(&module).unwrap().function, &flags).unwrap();
}

/// Functions that each call the next `calls` times.
fn call_chain(m: &mut Assembler, depth: usize, calls: usize) {
    for _ in 0..depth {
        let callee = m.id();
        (0..calls).for_each(|_| m.call(callee));
        m.next_function(callee);
    }
}

fn load_nested_array(m: &mut Assembler, depth: usize, length: u32) {
    let ty = (0..depth).fold(m.uint(), |element, _| m.array(element, length));
    let variable = m.global(StorageClass::Private, ty);
    m.value(Op::Load, ty, &[variable]);
}

#[test]
fn growth_is_limited() {
    refused(ErrorKind::Limit, "once calls are inlined", |m| call_chain(m, 60, 2));
    refused(ErrorKind::Limit, "nested types", |m| load_nested_array(m, 10_000, 1));
    refused(ErrorKind::Limit, "bytes in one variable", |m| load_nested_array(m, 8, 1000));
    refused(ErrorKind::Limit, "parts in one value", |m| {
        let empty = m.declare(Op::TypeStruct, &[]);
        let many = m.array(empty, u32::MAX);
        m.value(Op::Undef, many, &[]);
    });
}

#[test]
fn entry_points_are_sized_before_any_is_translated() {
    let bytes = assemble(|m| {
        m.effect(Op::EmitVertex, &[]);
        call_chain(m, 15, 2);
    });
    let module = Module::parse(&bytes).unwrap();
    let sources = [Source::new(&module, &module.entry_points()[0]); 500];
    let compiler = crate::limits::limited(1_500_000);
    let error = |count| compiler.translate(&sources[..count]).unwrap_err();
    assert_eq!((error(2).kind(), error(2).shader()), (ErrorKind::Unsupported, Some(0)));
    assert!(error(500).message().contains("words in the entry points"));

    let bytes = assemble(|m| m.effect(Op::EmitVertex, &[]));
    let module = Module::parse(&bytes).unwrap();
    let sources = vec![Source::new(&module, &module.entry_points()[0]); 40_000];
    assert_eq!(compiler.translate(&sources).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn threads_translate_alike() {
    let module = Module::parse(include_bytes!("../../scenes/cornell/main.rgen.spv")).unwrap();
    let entry = &module.entry_points()[0];
    let compiler = Compiler::new(Target::Xe2).with_threads(2.try_into().unwrap());
    let shaders = compiler.translate(&[Source::new(&module, entry); 8]).unwrap();
    assert_eq!(shaders, vec![module.translate(entry, &[]).unwrap(); 8]);
}

#[test]
fn a_phi_takes_any_number_of_predecessors() {
    let cases = 10_000;
    let module = assemble(|m| {
        let (uint, x, merge) = (m.uint(), m.launch_x(), m.id());
        let labels: Vec<_> = (0..cases).map(|_| m.id()).collect();
        let targets = (1..cases).flat_map(|case| [case, labels[case as usize]]);
        m.effect(Op::Switch, &[x, labels[0]].into_iter().chain(targets).collect::<Vec<_>>());
        let mut operands = Vec::new();
        for (case, &label) in (cases..).zip(&labels) {
            m.effect(Op::Label, &[label]);
            m.effect(Op::Branch, &[merge]);
            operands.extend([m.number(case), label]);
        }
        m.effect(Op::Label, &[merge]);
        let (chosen, buffer) = (m.value(Op::Phi, uint, &operands), m.buffer(uint, 0));
        let pointer = m.element(buffer, uint, x);
        m.effect(Op::Store, &[pointer, chosen]);
    });
    let text = translate(&module).unwrap().function.to_string();
    let mut passed: Vec<_> = text.lines().filter(|line| line.contains("jump")).collect();
    passed.dedup_by_key(|jump| jump.rsplit_once('=').unwrap().1);
    assert_eq!(passed.len(), cases as usize);
}

#[test]
fn a_translated_shader_is_checked_against_its_stage_and_target_and_after_a_change() {
    let error = |shader: Shader, target| {
        let module = xelift::Module { shaders: vec![shader], helpers: Vec::new() };
        let pipeline = Pipeline::from_modules([module]);
        Compiler::new(target).compile(&pipeline).unwrap_err().message().to_owned()
    };
    let shader = translate(&assemble(|m| {
        let (uint, double, zero) = (m.uint(), m.declare(Op::TypeFloat, &[64]), m.number(0));
        let flags = m.builtin(BuiltIn::IncomingRayFlagsKHR, uint);
        let (wide, buffer) = (m.value(Op::ConvertUToF, double, &[flags]), m.buffer(uint, 0));
        let (narrow, at) = (m.value(Op::ConvertFToU, uint, &[wide]), m.element(buffer, uint, zero));
        m.effect(Op::Store, &[at, narrow]);
    }));
    let mut shader = shader.unwrap();
    assert!(error(shader.clone(), Target::Xe2).contains("cannot be used in the stage raygen"));
    shader.stage = Stage::Miss;
    assert!(error(shader.clone(), Target::XeHpg).contains("f64 is not supported"));
    shader.function.clear();
    assert!(error(shader, Target::Xe2).contains("no blocks"));
}

#[test]
fn depth_costs_no_stack() {
    translate(&assemble(|m| call_chain(m, 20_000, 1))).unwrap();
    let constants = assemble(|m| {
        let (uint, one) = (m.uint(), m.number(1));
        let add = |sum, _| m.declare(Op::SpecConstantOp, &[uint, Op::IAdd as u32, sum, one]);
        let (sum, buffer) = ((0..20_000).fold(one, add), m.buffer(uint, 0));
        let pointer = m.element(buffer, uint, one);
        m.effect(Op::Store, &[pointer, sum]);
    });
    assert!(translate(&constants).unwrap().function.to_string().contains("iconst.i32 0x4e21"));
    let branches = assemble(|m| {
        let (condition, merges) = (condition(m), [(); 20_000].map(|()| m.id()));
        for merge in merges {
            let inner = m.id();
            m.effect(Op::SelectionMerge, &[merge, 0]);
            m.effect(Op::BranchConditional, &[condition, inner, merge]);
            m.effect(Op::Label, &[inner]);
        }
        for merge in merges.into_iter().rev() {
            m.effect(Op::Branch, &[merge]);
            m.effect(Op::Label, &[merge]);
        }
    });
    translate(&branches).unwrap();
}

#[test]
fn entry_points_keep_their_names_and_functions_get_safe_ones() {
    let bytes = assemble(|m| m.name = "../é x");
    let module = Module::parse(&bytes).unwrap();
    let entry = module.entry_point("../é x", Stage::RayGen).unwrap();
    assert_eq!(module.translate(entry, &[]).unwrap().name(), "_____x");
    let error = module.entry_point("main", Stage::RayGen).unwrap_err();
    assert_eq!(error.help(), Some("the module has \"../é x\" (raygen)"));
}
