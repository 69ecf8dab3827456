//! No text makes the compiler panic, hang or run out of memory.

use arbitrary::{Result, Unstructured};
use cranelift_codegen::ir::Opcode;

use super::program;
use crate::{Compiler, ErrorKind, Module, Pipeline, Target};

/// What generated programs lack.
const SAMPLE: &str = r#"test run
set opt_level=speed
function %main() tail {
    ; stage: raygen
    ; local_bytes: 16
    ss1 = explicit_slot 32, align = 8, key = 3
    gv0 = symbol colocated userextname0+8
    gv1 = load.i64 notrap aligned gv0+8
    region0 = 7 "application"
    sig0 = (i32, i32x4) -> i32x4 tail
    fn0 = colocated u0:1 sig0
    fn1 = %xe_btd_spawn(i64, i64)
    fn2 = %xe_local_ptr() -> i64
    const0 = 0x000102030405060708090a0b0c0d0e0f
block0:
    @1f v0 = iconst.i32 -0x1_0
    v1 = vconst.i32x4 const0
    v2 -> v1
    v3 = call fn0(v0, v2), stack_map=[i32 @ ss1+4]
    <1, ss1> v4 = call fn2()
    v5 = stack_addr.i64 ss1+4
    v6 = bitcast.i8x16 big v3
    v7 = shuffle v6, v6, [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 31]
    v8 = extractlane v7, 3
    v9, v10 = uadd_overflow v8, v8
    v11 = atomic_rmw.i8 little region0 nand v5, v9
    v12 = uadd_overflow_trap v0, v0, user1
    v13 = sload16x4 readonly v4-8
    br_table v12, block1(v11), [block1(v10), block2]
block1(v14: i8) cold:
    istore8 v0, v4+1
    trapnz v14, int_ovf
    jump block2
block2:
    call fn1(v4, v4)
    return
}
function u0:1(i32, i32x4) -> i32x4 tail {
    fn0 = %leaf(i32x4) -> i32x4 tail
block0(v0: i32, v1: i32x4):
    v2 = insertlane v1, v0, 1
    return_call fn0(v2)
}
function %leaf(i32x4) -> i32x4 tail {
block0(v0: i32x4):
    v1 = f32const +NaN:0x1
    v2 = vconst.i32x4 [1 2 3 4]
    return v2
}
"#;

/// Words that no valid shader has.
const RARE_WORDS: &str = "i128 f16 f128 i8x256 i64x2xN dt0 dss0 gv9 sig9 fn9 ss9 const9 region9 v99 \
    block9 ret0 exn0 tag0 userextname9 u9:9 %Memcpy 4294967295 -2147483648 0x # try_call func_addr \
    call_indirect dyn_scale_target_const stack_limit explicit_dynamic_slot vmctx sret sarg(8) patchable";

/// Compiles the bytes as they are, and then a valid file that they damage.
pub fn text(data: &[u8]) {
    compile(&String::from_utf8_lossy(data));
    if let Ok(text) = damaged(&mut Unstructured::new(data)) {
        compile(&text);
    }
}

fn compile(text: &str) {
    let Ok(module) = Module::parse(text) else { return };
    let pipeline = Pipeline::from_modules([module]);
    for target in Target::ALL {
        if let Err(error) =
            Compiler::new(target).with_options(crate::CompileOptions::VERIFIED).compile(&pipeline)
        {
            assert_ne!(error.kind(), ErrorKind::Internal, "{error}\n{text}");
        }
    }
}

fn damaged(input: &mut Unstructured) -> Result<String> {
    let edits: Vec<(u8, u16, u16)> =
        (0..input.int_in_range(1..=3)?).map(|_| input.arbitrary()).collect::<Result<_>>()?;
    let valid = if input.ratio(3, 4)? {
        SAMPLE.to_owned()
    } else {
        program::generate(input, Target::Xe2, crate::Stage::RayGen)?.to_string()
    };
    let opcodes: Vec<_> = Opcode::all().iter().map(Opcode::to_string).collect();
    let rare: Vec<_> = RARE_WORDS.split(' ').collect();
    let mut words = words(&valid);
    for (kind, at, other) in edits {
        let (at, other) = (usize::from(at) % words.len(), usize::from(other));
        let alike = |word: &&&str| word.as_bytes().first() == words[at].as_bytes().first();
        words[at] = match kind % 8 {
            0 => "",
            1 => rare[other % rare.len()],
            2 => words[other % words.len()],
            3 => words[at].get(..other % 4).unwrap_or(""),
            _ if words[at].parse::<Opcode>().is_ok() => &opcodes[other % opcodes.len()],
            _ => words.iter().filter(alike).cycle().nth(other % 512).unwrap_or(&""),
        };
    }
    Ok(words.concat())
}

/// Runs of letters and digits, and what lies between them.
fn words(text: &str) -> Vec<&str> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let runs = text.as_bytes().chunk_by(|a, b| is_letter(a) == is_letter(b));
    runs.filter_map(|run| str::from_utf8(run).ok()).collect()
}

#[test]
fn damaged_text_is_compiled_or_refused() {
    let sample = Pipeline::from_modules([Module::parse(SAMPLE).unwrap()]);
    Compiler::new(Target::Xe2).compile(&sample).unwrap();
    super::seeded_inputs(500, 256).for_each(|input| text(&input));
}
