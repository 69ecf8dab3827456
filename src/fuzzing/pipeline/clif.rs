//! Turns a generated shader into CLIF, through the public builder.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, I32, I64};
use cranelift_codegen::ir::{
    Block, Function, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, UserFuncName, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use super::model::T_MAX;
use super::program::*;
use crate::{Ray, RecordIndices, Stage, XeBuilder};

const FLAGS: MemFlagsData = MemFlagsData::trusted();

pub(super) fn build(name: &str, shader: &Shader) -> crate::Shader {
    let (mut function, mut context) = (Function::new(), FunctionBuilderContext::new());
    function.name = UserFuncName::testcase(name);
    let mut b = FunctionBuilder::new(&mut function, &mut context);
    let entry = b.create_block();
    b.switch_to_block(entry);

    let zero = b.ins().iconst(I32, 0);
    let stage = shader.stage;
    let has_payload = !matches!(stage, Stage::RayGen | Stage::Intersection);
    let incoming = has_payload.then(|| b.incoming_payload_ptr());
    let depth = incoming.map_or(zero, |payload| b.ins().load(I32, FLAGS, payload, 0));
    let [array, first, second] = [WORDS, PAYLOAD_WORDS[0], PAYLOAD_WORDS[1]].map(|words| {
        let address = local(&mut b, words);
        (0..words as i32).for_each(|word| _ = b.ins().store(FLAGS, zero, address, 4 * word));
        address
    });
    let variables = (0..shader.variables).map(|_| b.declare_var(I32)).collect();
    let mut builder = Builder {
        b,
        variables,
        array,
        payloads: [first, second],
        incoming,
        depth,
        loop_exits: Vec::new(),
    };
    builder.shader(shader);
    builder.b.seal_all_blocks();
    crate::Shader::new(function, stage).with_local_bytes(4)
}

fn local(b: &mut FunctionBuilder, words: u32) -> Value {
    let slot =
        b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 4 * words, 2));
    b.ins().stack_addr(I64, slot, 0)
}

struct Builder<'f> {
    b: FunctionBuilder<'f>,
    variables: Vec<Variable>,
    array: Value,
    payloads: [Value; 2],
    incoming: Option<Value>,
    depth: Value,
    loop_exits: Vec<Block>,
}

impl Builder<'_> {
    fn shader(&mut self, shader: &Shader) {
        for (index, variable) in (0..).zip(self.variables.clone()) {
            let (id, index) = (self.b.launch_id(index % 2), self.int(index));
            let value = self.b.ins().iadd(id, index);
            self.b.def_var(variable, value);
        }
        for word in (0..WORDS).filter(|_| shader.stage == Stage::Intersection) {
            self.statement(&Statement::Store(Place::Attribute(word), Expression::Constant(0)));
        }
        self.block(&shader.body);

        let words =
            (0..2).flat_map(|which| (1..WORDS).map(move |word| Place::Payload { which, word }));
        let words = words.map(|place| Expression::Load(place.into()));
        for value in (0..shader.variables).map(Expression::Variable).chain(words) {
            self.statement(&Statement::Mix(Place::Result, value));
        }
        self.b.ins().return_(&[]);
    }

    fn block(&mut self, block: &[Statement]) {
        block.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Set(variable, value) => {
                let value = self.value(value);
                self.b.def_var(self.variables[*variable], value);
            }
            Statement::Store(place, value) | Statement::Mix(place, value) => {
                let (mut value, address) = (self.value(value), self.address(place));
                if matches!(statement, Statement::Mix(..)) {
                    let (old, factor) = (self.b.ins().load(I32, FLAGS, address, 0), self.int(31));
                    let scaled = self.b.ins().imul(old, factor);
                    value = self.b.ins().iadd(scaled, value);
                }
                self.b.ins().store(FLAGS, value, address, 0);
            }
            Statement::If(condition, arms) => {
                let condition = self.below(condition, 2);
                self.branch(condition, |this, arm| this.block(&arms[usize::from(arm)]));
            }
            Statement::Repeat(count, body) => self.repeat(count, body),
            Statement::Rotate(step) => {
                let mut values: Vec<_> =
                    self.variables.iter().map(|&it| self.b.use_var(it)).collect();
                values.rotate_left(1);
                let step = self.int(*step);
                for (&variable, value) in self.variables.iter().zip(values) {
                    let value = self.b.ins().iadd(value, step);
                    self.b.def_var(variable, value);
                }
            }
            Statement::Break | Statement::Return => {
                match self.loop_exits.last() {
                    Some(&exit) if matches!(statement, Statement::Break) => {
                        self.b.ins().jump(exit, &[])
                    }
                    _ => self.b.ins().return_(&[]),
                };
                let unreachable = self.b.create_block();
                self.b.switch_to_block(unreachable);
            }
            Statement::Ignore => self.b.ignore_intersection(),
            Statement::Terminate => self.b.terminate_ray(),
            Statement::Trace { column, flag_set, record, payload } => {
                self.unless_too_deep(|this| {
                    let (set, sets, [two, digit]) = (
                        this.below(flag_set, 8),
                        this.int(FLAG_SETS),
                        [2, 0xF].map(|it| this.int(it)),
                    );
                    let shift = this.b.ins().ishl(set, two);
                    let shifted = this.b.ins().ushr(sets, shift);
                    let ray = Ray { flags: this.b.ins().band(shifted, digit), ..this.ray(column) };
                    let (record, sbt_stride) = (this.below(record, RECORDS), this.int(0));
                    let payload = this.pass(*payload);
                    this.b.trace_ray(
                        &ray,
                        RecordIndices { sbt_offset: record, sbt_stride, miss_index: record },
                        payload,
                    );
                })
            }
            Statement::Call { record, payload } => self.unless_too_deep(|this| {
                let (record, payload) = (this.below(record, RECORDS), this.pass(*payload));
                this.b.execute_callable(record, payload);
            }),
            Statement::Query(variable, column) => {
                let (query, ray) = (local(&mut self.b, 1), self.ray(column));
                self.b.query_initialize(query, &ray);
                // The one candidate of a column, if it has one, is left unconfirmed.
                for _ in 0..2 {
                    self.b.query_proceed(query);
                }
                let kind = self.b.query_type(query, true);
                self.b.def_var(self.variables[*variable], kind);
            }
            Statement::Report { accepted, t, kind } => {
                let (t, kind) = (self.below(t, 10), self.below(kind, 128));
                let t = self.b.ins().fcvt_from_uint(F32, t);
                let result = self.b.report_intersection(t, kind);
                let result = self.b.ins().uextend(I32, result);
                self.b.def_var(self.variables[*accepted], result);
            }
        }
    }

    fn branch(&mut self, condition: Value, mut arm: impl FnMut(&mut Self, bool)) {
        let [yes, no, join] = [(); 3].map(|()| self.b.create_block());
        self.b.ins().brif(condition, yes, &[], no, &[]);
        for (block, is_taken) in [(yes, true), (no, false)] {
            self.b.switch_to_block(block);
            arm(self, is_taken);
            self.b.ins().jump(join, &[]);
        }
        self.b.switch_to_block(join);
    }

    fn unless_too_deep(&mut self, site: impl Fn(&mut Self)) {
        let limit = self.int(MAX_DEPTH);
        let is_allowed = self.b.ins().icmp(IntCC::UnsignedLessThan, self.depth, limit);
        self.branch(is_allowed, |this, is_allowed| {
            if is_allowed {
                site(this);
            }
        });
    }

    fn repeat(&mut self, count: &Expression, body: &[Statement]) {
        let [header, round, exit] = [(); 3].map(|()| self.b.create_block());
        let (left, count) = (self.b.append_block_param(header, I32), self.below(count, 3));
        self.b.ins().jump(header, &[count.into()]);
        self.b.switch_to_block(header);
        self.b.ins().brif(left, round, &[], exit, &[]);
        self.b.switch_to_block(round);
        self.loop_exits.push(exit);
        self.block(body);
        self.loop_exits.pop();
        let one = self.int(1);
        let left = self.b.ins().isub(left, one);
        self.b.ins().jump(header, &[left.into()]);
        self.b.switch_to_block(exit);
    }

    fn ray(&mut self, column: &Expression) -> Ray {
        let (column, zero) = (self.below(column, COLUMNS), self.int(0));
        let [nought, quarter, half, down, t_max] =
            [0.0, 0.25, 0.5, -1.0, T_MAX as f32].map(|it| self.b.ins().f32const(it));
        let x = self.b.ins().fcvt_from_uint(F32, column);
        Ray {
            structure: self.b.descriptor_address(0, 0, zero),
            flags: zero,
            cull_mask: self.int(0xFF),
            origin: [self.b.ins().fadd(x, quarter), half, nought],
            t_min: half,
            direction: [nought, nought, down],
            t_max,
        }
    }

    fn pass(&mut self, payload: Payload) -> Value {
        let address =
            payload.map(|which| self.payloads[which]).or(self.incoming).expect("a payload");
        let one = self.int(1);
        let depth = self.b.ins().iadd(self.depth, one);
        self.b.ins().store(FLAGS, depth, address, 0);
        address
    }

    fn address(&mut self, place: &Place) -> Value {
        let constant = |word| Expression::Constant(word);
        let (base, word) = match place {
            Place::Result => {
                let [x, y] = [0, 1].map(|axis| self.b.launch_id(axis));
                let (width, zero) = (self.b.launch_size(0), self.int(0));
                let row = self.b.ins().imul(y, width);
                (self.b.descriptor_address(0, 1, zero), self.b.ins().iadd(row, x))
            }
            Place::Array(index) => (self.array, self.below(index, WORDS)),
            Place::Payload { which, word } => (self.payloads[*which], self.value(&constant(*word))),
            Place::Incoming(index) => {
                let (index, one) = (self.below(index, WORDS - 1), self.int(1));
                (self.incoming.expect("a payload"), self.b.ins().iadd(index, one))
            }
            Place::Attribute(word) => (self.b.hit_attribute_ptr(), self.int(*word)),
        };
        let two = self.int(2);
        let offset = self.b.ins().ishl(word, two);
        let offset = self.b.ins().uextend(I64, offset);
        self.b.ins().iadd(base, offset)
    }

    fn int(&mut self, value: u32) -> Value {
        self.b.ins().iconst(I32, i64::from(value))
    }

    fn below(&mut self, expression: &Expression, bound: u32) -> Value {
        let (value, bound) = (self.value(expression), self.int(bound));
        self.b.ins().urem(value, bound)
    }

    fn value(&mut self, expression: &Expression) -> Value {
        match expression {
            Expression::Constant(value) => self.int(*value),
            Expression::Variable(variable) => self.b.use_var(self.variables[*variable]),
            Expression::Load(place) => {
                let address = self.address(place);
                self.b.ins().load(I32, FLAGS, address, 0)
            }
            Expression::Builtin(builtin) => self.builtin(*builtin),
            Expression::Binary(operator, operands) => {
                let [a, b] = operands.each_ref().map(|operand| self.value(operand));
                match operator {
                    Operator::Add => self.b.ins().iadd(a, b),
                    Operator::Multiply => self.b.ins().imul(a, b),
                    Operator::Xor => self.b.ins().bxor(a, b),
                    Operator::Below => {
                        let is_below = self.b.ins().icmp(IntCC::UnsignedLessThan, a, b);
                        self.b.ins().uextend(I32, is_below)
                    }
                }
            }
        }
    }

    fn builtin(&mut self, builtin: Builtin) -> Value {
        let float = match builtin {
            Builtin::LaunchId(axis) => return self.b.launch_id(axis),
            Builtin::RayFlags => return self.b.ray_flags(),
            Builtin::CustomIndex => return self.b.instance_custom_index(),
            Builtin::HitKind => return self.b.hit_kind(),
            Builtin::RecordData => {
                let data = self.b.local_ptr();
                return self.b.ins().load(I32, FLAGS.with_readonly(), data, 0);
            }
            Builtin::Attribute(word) => {
                let (kind, triangles, zero) = (self.b.hit_kind(), self.int(128), self.int(0));
                let is_procedural = self.b.ins().icmp(IntCC::UnsignedLessThan, kind, triangles);
                let value = self.value(&Expression::Load(Place::Attribute(word).into()));
                return self.b.ins().select(is_procedural, value, zero);
            }
            Builtin::Column => self.b.world_ray_origin(0),
            Builtin::TMax => self.b.ray_t_max(),
        };
        let whole = self.b.ins().nearest(float);
        self.b.ins().fcvt_to_uint_sat(I32, whole)
    }
}
