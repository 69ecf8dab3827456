//! Generated shaders of any size, each of a shape that stresses some part of the compiler.

use std::fmt::Write;

/// Writes about this many instructions.
pub type Shape = fn(&mut Text, usize);

pub const SHAPES: [(&str, Shape); 9] = [
    ("shading", shading),
    ("chain", chain),
    ("diamonds", diamonds),
    ("nested branches", nested_branches),
    ("nested loops", nested_loops),
    ("irreducible", irreducible),
    ("pressure", pressure),
    ("traces", traces),
    ("shaders", shaders),
];

/// CLIF text, with the value that each statement builds on.
#[derive(Default)]
pub struct Text {
    pub clif: String,
    pub instructions: usize,
    values: usize,
    blocks: usize,
    accesses: usize,
    latest: String,
}

/// In every shader: this lane's address in a buffer, and its launch ID.
const ADDRESS: &str = "v5";
const ID: &str = "v1";

impl Text {
    pub fn of(shape: Shape, size: usize) -> Self {
        let mut text = Self::default();
        shape(&mut text, size);
        text
    }

    fn line(&mut self, line: &str) {
        writeln!(self.clif, "{line}").expect("a string takes any text");
    }

    fn statement(&mut self, statement: &str) {
        self.instructions += 1;
        self.line(statement);
    }

    fn fresh(&mut self) -> String {
        self.values += 1;
        format!("v{}", self.values - 1)
    }

    fn value(&mut self, expression: &str) -> String {
        let name = self.fresh();
        self.statement(&format!("{name} = {expression}"));
        name
    }

    fn block(&mut self) -> String {
        self.blocks += 1;
        format!("block{}", self.blocks)
    }

    /// Starts a block whose parameter becomes the latest value.
    fn merge_at(&mut self, block: &str) {
        self.latest = self.fresh();
        self.line(&format!("{block}({}: f32):", self.latest));
    }

    fn load(&mut self) -> String {
        self.accesses += 1;
        self.value(&format!("load.f32 notrap aligned region0 {ADDRESS}+{}", 4 * self.accesses))
    }

    fn store(&mut self, value: &str) {
        self.accesses += 1;
        self.statement(&format!(
            "store notrap aligned region0 {value}, {ADDRESS}+{}",
            4 * self.accesses
        ));
    }

    fn step(&mut self, op: &str, operand: &str) {
        self.latest = self.value(&format!("{op} {}, {operand}", self.latest));
    }

    /// Branches on the latest value. Returns the block that follows if the test fails.
    fn branch(&mut self) -> String {
        let (then, merge, limit) = (self.block(), self.block(), self.load());
        let below = self.value(&format!("fcmp lt {}, {limit}", self.latest));
        self.statement(&format!("brif {below}, {then}, {merge}({})", self.latest));
        self.line(&format!("{then}:"));
        merge
    }

    fn rejoin(&mut self, merge: &str) {
        self.statement(&format!("jump {merge}({})", self.latest));
        self.merge_at(merge);
    }

    /// Starts a loop. Returns its header and counter.
    fn start_loop(&mut self) -> (String, String) {
        let (header, counter, carried) = (self.block(), self.fresh(), self.fresh());
        self.statement(&format!("jump {header}({ID}, {})", self.latest));
        self.line(&format!("{header}({counter}: i32, {carried}: f32):"));
        self.latest = carried;
        (header, counter)
    }

    fn end_loop(&mut self, (header, counter): &(String, String)) {
        let (one, exit) = (self.value("iconst.i32 1"), self.block());
        let left = self.value(&format!("isub {counter}, {one}"));
        self.statement(&format!("brif {left}, {header}({left}, {}), {exit}", self.latest));
        self.line(&format!("{exit}:"));
    }

    fn shader(&mut self, stage: &str, body: impl FnOnce(&mut Self)) {
        (self.values, self.blocks, self.accesses) = (0, 0, 0);
        self.line(&format!("function %shader{}() {{\n; stage: {stage}", self.instructions));
        self.line("ss0 = explicit_slot 4, align = 4\nregion0 = 7 \"application\"");
        self.line("fn0 = %xe_launch_id(i32) -> i32\nfn1 = %xe_runtime_value(i32) -> i64");
        self.line("fn2 = %xe_trace_ray(i64, i32, i32, i32, i32, i32, f32, f32, f32, f32, f32, f32, f32, f32, i64)");
        self.line("fn3 = %xe_incoming_payload_ptr() -> i64\nblock0:");
        for expression in [
            "iconst.i32 0",
            "call fn0(v0)",
            "call fn1(v0)",
            "ishl v1, v1",
            "uextend.i64 v3",
            "iadd v2, v4",
        ] {
            self.value(expression);
        }
        self.latest = self.load();
        body(self);
        self.store(&self.latest.clone());
        self.statement("return");
        self.line("}");
    }

    /// Dot products of loaded vectors, with a branch and a short loop among them.
    fn shade(&mut self) {
        let dot = |text: &mut Self| {
            let vector = [(); 3].map(|()| text.load());
            for component in &vector {
                let scaled = text.value(&format!("fmul {component}, {}", text.latest));
                text.latest = text.value(&format!("fma {scaled}, {component}, {}", text.latest));
            }
            let constant = text.value(&format!("f32const 0x1.{:x}p-1", text.instructions % 4096));
            text.step("fsub", &constant);
        };
        (0..3).for_each(|_| dot(self));
        let merge = self.branch();
        dot(self);
        self.store(&self.latest.clone());
        self.rejoin(&merge);
        let open = self.start_loop();
        dot(self);
        self.end_loop(&open);
    }

    fn fill(&mut self, size: usize, mut statement: impl FnMut(&mut Self)) {
        while self.instructions < size {
            statement(self);
        }
    }
}

fn shading(text: &mut Text, size: usize) {
    text.shader("raygen", |text| text.fill(size - size.min(40), Text::shade));
}

fn chain(text: &mut Text, size: usize) {
    text.shader("raygen", |text| {
        let operand = text.load();
        text.fill(size, |text| ["fmul", "fadd"].into_iter().for_each(|op| text.step(op, &operand)));
    });
}

fn diamonds(text: &mut Text, size: usize) {
    text.shader("raygen", |text| {
        text.fill(size, |text| {
            let merge = text.branch();
            text.store(&text.latest.clone());
            text.step("fmul", &text.latest.clone());
            text.rejoin(&merge);
        });
    });
}

fn nested_branches(text: &mut Text, size: usize) {
    text.shader("raygen", |text| {
        let merges: Vec<_> = (0..size / 6).map(|_| text.branch()).collect();
        for merge in merges.iter().rev() {
            text.store(&text.latest.clone());
            text.step("fmul", &text.latest.clone());
            text.rejoin(merge);
        }
    });
}

/// In nests of 50.
fn nested_loops(text: &mut Text, size: usize) {
    text.shader("raygen", |text| {
        text.fill(size, |text| {
            let loops: Vec<_> = (0..(size / 6).min(50)).map(|_| text.start_loop()).collect();
            for open in loops.iter().rev() {
                let operand = text.load();
                text.step("fmul", &operand);
                text.end_loop(open);
            }
        });
    });
}

/// Each block branches to the next and to a random one.
fn irreducible(text: &mut Text, size: usize) {
    text.shader("raygen", |text| {
        let blocks: Vec<_> = (0..=size / 5).map(|_| text.block()).collect();
        let mut random = fastrand::Rng::with_seed(1);
        text.rejoin(&blocks[0]);
        for next in &blocks[1..] {
            let (before, operand) = (text.latest.clone(), text.load());
            let below = text.value(&format!("fcmp lt {before}, {operand}"));
            text.step("fmul", &operand);
            text.store(&text.latest.clone());
            let other = &blocks[random.usize(..blocks.len())];
            text.statement(&format!("brif {below}, {next}({}), {other}({before})", text.latest));
            text.merge_at(next);
        }
    });
}

/// Up to 1,000 values live at once.
fn pressure(text: &mut Text, size: usize) {
    text.shader("raygen", |text| {
        text.fill(size, |text| {
            let operand = text.load();
            let mut step = || {
                text.step("fmul", &operand);
                text.latest.clone()
            };
            let values: Vec<_> = (0..(size / 2).min(1000)).map(|_| step()).collect();
            values.iter().rev().for_each(|value| text.step("fadd", value));
        });
    });
}

fn trace(text: &mut Text) {
    let (payload, x) = (text.value("stack_addr.i64 ss0"), text.latest.clone());
    text.statement(&format!(
        "call fn2(v2, v0, {ID}, v0, v0, v0, {}, {payload})",
        [x.as_str(); 8].join(", ")
    ));
    let result = text.value(&format!("load.f32 notrap aligned {payload}"));
    text.step("fadd", &result);
}

fn answer(text: &mut Text) {
    text.shade();
    let payload = text.value("call fn3()");
    text.statement(&format!("store notrap aligned {}, {payload}", text.latest));
}

/// One for each 70 instructions.
fn traces(text: &mut Text, size: usize) {
    text.shader("miss", answer);
    text.shader("raygen", |text| {
        text.fill(size, |text| {
            trace(text);
            text.shade();
        });
    });
}

/// One for each 80 instructions.
pub fn shaders(text: &mut Text, size: usize) {
    text.shader("raygen", trace);
    text.fill(size, |text| text.shader("closest_hit", answer));
}
