use crate::ErrorKind::{self, Invalid, Limit, Syntax};
use crate::{Error, Module, Target};

/// A raygen shader whose body starts on line 4.
fn raygen(body: &str) -> String {
    format!("function %main() {{ ; stage: raygen\nblock0:\nv0 = iconst.i32 0\n{body}\nreturn\n}}\n")
}

#[track_caller]
fn refusal(text: &str, kind: ErrorKind, line: u32) -> Error {
    let verify = |module: Module| crate::ir::verify(&module.shaders[0], Target::Xe2);
    let error = Module::parse(text).and_then(verify).unwrap_err();
    assert_eq!((error.kind(), error.location().map(|it| it.bits())), (kind, Some(line)), "{error}");
    error
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let clean = format!("test run\ntarget xe2\nset a=b\n\n{}", raygen("v1 = ineg v0 ; é"));
    for end in ["\n", "\r\n", "\r"] {
        let saved = format!("\u{feff}{}", clean.trim_end().replace('\n', end).replace(' ', "\t"));
        assert_eq!(Module::parse(&saved).unwrap(), Module::parse(&clean).unwrap());
    }
}

#[test]
fn ordinary_mistakes_get_their_line_and_advice() {
    for (body, kind, advice) in [
        ("v1 = frobnicate", Syntax, "`InstBuilder`"),
        ("v1 = iadd_imm v0, 1", Syntax, "`iconst`"),
        ("v1 = iadd v0, 1", Syntax, "`iconst`"),
        ("v1 = stack_load.i32 ss0", Syntax, "`stack_addr`"),
        ("v1 = stack_addr.i64 ss0", Syntax, "explicit_slot"),
        ("v1 = ineg v7", Syntax, "before it is used"),
        ("v1 = iadd v0, v2\nv2 = ineg v0", Invalid, "before it is used"),
        ("v0 = ineg v0", Syntax, "defined once"),
        ("v1 = fneg v0", Syntax, "convert"),
        ("v1 = iconst.i64 0  v2 = iadd v0, v1", Invalid, "`uextend`"),
        ("v1 = f32const 1.5", Syntax, "0x1.8p0"),
        ("v1 = f32const 1", Syntax, "0x1.8p0"),
        ("v1 = iconst 1", Syntax, "iconst.i32"),
        ("v1 = iconst.u32 1", Syntax, "the types are"),
        ("v1 = iconst.i32 99999999999", Syntax, "fit its type"),
        ("call fn0()", Syntax, "declare it"),
        ("call %xe_fence()", Syntax, "declare it"),
        ("v1 = ineg v0\nblock1:", Invalid, "at its end"),
        ("jump block7\nblock1:", Invalid, "no block has"),
        ("jump block1(v0)\nblock1:", Invalid, "one value for each"),
        ("jump block1 block1", Syntax, "colon"),
        ("function %next() {", Syntax, "lacks its `}`"),
        ("// a remark", Syntax, "starts with `;`"),
        ("# a remark", Syntax, "starts with `;`"),
        ("v1 = ineg\u{a0}v0", Syntax, "ASCII"),
        ("v1 = iconst.i32 \u{2212}1", Syntax, "ASCII"),
        ("; Stage: miss", Syntax, "write `; stage: miss`"),
        ("; stage = miss", Syntax, "write `; stage: miss`"),
        ("; local_bytes 16", Syntax, "write `; local_bytes: 16`"),
        ("; stage: pixel", Syntax, "the stages are"),
    ] {
        let error = refusal(&raygen(body), kind, 4);
        assert!(error.help().is_some_and(|help| help.contains(advice)), "{body}: {error:?}");
    }
    Module::parse(&raygen("; Stage two\n; stage the miss")).unwrap();
}

#[test]
fn faults_of_a_whole_function_are_shown_at_its_head() {
    assert!(refusal(&raygen("").replace("()", "(i32)"), Invalid, 1).message().contains("takes no"));
    assert!(refusal(&raygen("; stage: miss"), Syntax, 4).message().contains("already has"));
    let above = format!("; stage: miss\n{}", raygen(""));
    assert!(refusal(&above, Syntax, 1).message().contains("outside"));
}

#[test]
fn text_that_would_cost_the_reader_too_much_is_refused() {
    let aliases = |count| (0..count).map(|n| format!("v{} -> v{n} ", n + 1)).collect::<String>();
    Module::parse(&raygen(&aliases(256))).unwrap();
    for (text, line, cause) in [
        (raygen("v388888888 = ineg v0"), 4, "`v388888888` is too high"),
        (raygen("@1fv388888888% = ineg v0"), 4, "is too high"),
        (raygen("v999999 = ineg v0").repeat(2), 10, "`v999999` is too high"),
        (" ".repeat(1 << 20) + "sig600000 fn600000", 1, "`fn600000` is too high"),
        (raygen(&aliases(257)), 6, "`v257` leads through more than 256"),
        ("{".repeat(70_000), 1, "65536 functions"),
        (raygen(&"a ".repeat(2_000_000)), 4, "2000000 words"),
    ] {
        let error = refusal(&text, Limit, line);
        assert!(error.message().contains(cause), "{error}");
    }
}
