//! Writes a program as CLIF, through the public builder.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{
    Block, Function, InstBuilder, JumpTableData, MemFlagsData, Signature, Type, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use super::program::{Condition, Exit, Operation, Program, STIR, Statement, VARIABLES};
use crate::Intrinsic::*;
use crate::XeBuilder;

/// An invocation's row in the buffer: its variables, and then its record.
pub(super) const ROW_BYTES: usize = 4 * (VARIABLES + 1);

/// The first runtime value is the buffer. `invocation` gives the index of a row.
pub(super) fn function(
    program: &Program,
    invocation: impl FnOnce(&mut FunctionBuilder) -> Value,
) -> Function {
    let name = UserFuncName::testcase("subgroups");
    let mut function = Function::with_name_signature(name, Signature::new(CallConv::Fast));
    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut function, &mut context);
    let entry = b.create_block();
    b.switch_to_block(entry);
    let (buffer, index) = (b.runtime_value(I64, 0), invocation(&mut b));
    let (index, pitch) = (b.ins().uextend(I64, index), b.ins().iconst(I64, ROW_BYTES as i64));
    let offset = b.ins().imul(index, pitch);
    let row = b.ins().iadd(buffer, offset);
    let variables = std::array::from_fn(|index| {
        let from = if (VARIABLES / 2..VARIABLES).contains(&index) { buffer } else { row };
        let value = b.ins().load(I32, MemFlagsData::trusted(), from, 4 * index as i32);
        let variable = b.declare_var(I32);
        b.def_var(variable, value);
        variable
    });
    let has_tokens = program.has_tokens;
    let mut writer = Writer { b, has_tokens, row, variables, loops: Vec::new() };
    writer.list(&program.body);
    writer.b.ins().return_(&[]);
    writer.b.seal_all_blocks();
    function
}

struct Writer<'a> {
    b: FunctionBuilder<'a>,
    has_tokens: bool,
    row: Value,
    /// The last is the record.
    variables: [Variable; VARIABLES + 1],
    loops: Vec<Loop>,
}

#[derive(Clone, Copy)]
struct Loop {
    token: Option<Value>,
    latch: Block,
    after: Block,
}

impl Writer<'_> {
    fn list(&mut self, list: &[Statement]) {
        list.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Stir { to, from } => {
                let (a, b) = (self.get(to), self.get(from));
                let (sum, stir, shift) = (self.b.ins().iadd(a, b), self.int(STIR), self.int(7));
                let product = self.b.ins().imul(sum, stir);
                let stirred = self.b.ins().ushr(product, shift);
                self.b.def_var(self.variables[to], stirred);
            }
            Statement::Subgroup { to, operation } => {
                let result = self.operation(operation);
                self.keep_in_loops();
                let dword = self.dword_of(result);
                self.b.def_var(self.variables[to], dword);
                let (record, stir) = (self.get(VARIABLES), self.int(STIR));
                let record = self.b.ins().imul(record, stir);
                let record = self.b.ins().iadd(record, dword);
                self.b.def_var(self.variables[VARIABLES], record);
                self.b.ins().store(MemFlagsData::trusted(), record, self.row, 4 * VARIABLES as i32);
            }
            Statement::If { condition, ref arms } => {
                let (condition, blocks) = (self.condition(condition), self.blocks::<2>());
                self.b.ins().brif(condition, blocks[0], &[], blocks[1], &[]);
                self.arms(&blocks, arms);
            }
            Statement::Switch { selector, ref arms } => {
                let (selector, blocks) = (self.bits(selector, 3), self.blocks::<3>());
                let calls = blocks.map(|block| self.b.func.dfg.block_call(block, &[]));
                let table = self.b.create_jump_table(JumpTableData::new(calls[2], &calls[..2]));
                self.b.ins().br_table(selector, table);
                self.arms(&blocks, arms);
            }
            Statement::Loop { rounds, then, ref body } => self.repeat(rounds, then, body),
            Statement::Exit(exit, condition) => self.exit(exit, condition),
        }
    }

    fn arms(&mut self, blocks: &[Block], arms: &[Vec<Statement>]) {
        let merge = self.b.create_block();
        for (&block, arm) in blocks.iter().zip(arms) {
            self.b.switch_to_block(block);
            self.list(arm);
            self.b.ins().jump(merge, &[]);
        }
        self.b.switch_to_block(merge);
    }

    fn repeat(&mut self, rounds: usize, then: Exit, body: &[Statement]) {
        let ([header, latch, end, after], left) = (self.blocks(), self.b.declare_var(I32));
        let rounds = self.bits(rounds, 3);
        self.b.def_var(left, rounds);
        self.b.ins().jump(header, &[]);
        self.b.switch_to_block(header);
        let token = self.has_tokens.then(|| self.b.loop_token());
        self.loops.push(Loop { token, latch, after });
        self.list(body);
        self.loops.pop();
        self.b.ins().jump(latch, &[]);
        self.b.switch_to_block(latch);
        let (before, one) = (self.b.use_var(left), self.int(1));
        let fewer = self.b.ins().isub(before, one);
        self.b.def_var(left, fewer);
        self.b.ins().brif(before, header, &[], end, &[]);
        self.b.switch_to_block(end);
        match then {
            Exit::Return => self.b.ins().return_(&[]),
            _ => self.b.ins().jump(after, &[]),
        };
        self.b.switch_to_block(after);
    }

    fn exit(&mut self, exit: Exit, condition: Option<Condition>) {
        let [taken, rest] = self.blocks();
        match condition.map(|it| self.condition(it)) {
            Some(condition) => self.b.ins().brif(condition, taken, &[], rest, &[]),
            None => self.b.ins().jump(taken, &[]),
        };
        self.b.switch_to_block(taken);
        match (exit, self.loops.last()) {
            (Exit::Break, Some(inner)) => self.b.ins().jump(inner.after, &[]),
            (Exit::Continue, Some(inner)) => self.b.ins().jump(inner.latch, &[]),
            _ => self.b.ins().return_(&[]),
        };
        self.b.switch_to_block(rest);
    }

    fn keep_in_loops(&mut self) {
        self.loops.iter().filter_map(|it| it.token).for_each(|token| self.b.keep_in_loop(token));
    }

    fn condition(&mut self, condition: Condition) -> Value {
        match condition {
            Condition::Constant(holds) => self.b.ins().iconst(I8, i64::from(holds)),
            Condition::AnyBit(variable, bits) => {
                let (bits, zero) = (self.bits(variable, bits), self.int(0));
                self.b.ins().icmp(IntCC::NotEqual, bits, zero)
            }
            Condition::LikeFirstLane(variable) => {
                let own = self.bits(variable, 3);
                let first = self.b.first_lane(own);
                self.keep_in_loops();
                self.b.ins().icmp(IntCC::Equal, own, first)
            }
        }
    }

    fn value(&mut self, ty: Type, [low, high]: [usize; 2]) -> Value {
        if ty.is_float() {
            let (exponent, sign) = (self.bits(low, 3), self.bits(low, 4));
            let [half, to_exponent, to_sign] = [0.5_f32.to_bits(), 23, 29].map(|it| self.int(it));
            let exponent = self.b.ins().ishl(exponent, to_exponent);
            let sign = self.b.ins().ishl(sign, to_sign);
            let bits = self.b.ins().iadd(exponent, half);
            let bits = self.b.ins().bor(bits, sign);
            let single = self.b.ins().bitcast(F32, MemFlagsData::new(), bits);
            return if ty == F64 { self.b.ins().fpromote(F64, single) } else { single };
        }
        let (low, high) = (self.get(low), self.get(high));
        match ty {
            I64 => self.b.ins().iconcat(low, high),
            I32 => low,
            _ => self.b.ins().ireduce(ty, low),
        }
    }

    fn operation(&mut self, operation: Operation) -> Value {
        let Operation { intrinsic, ty, sources, op, cluster_size, .. } = operation;
        let (value, condition) = (self.value(ty, sources), self.condition(operation.condition));
        match intrinsic {
            SubgroupSize => self.b.subgroup_size(),
            LaneIndex => self.b.lane_index(),
            Ballot => self.b.ballot(condition),
            Elect => self.b.elect(),
            VoteAny => self.b.vote_any(condition),
            VoteAll => self.b.vote_all(condition),
            VoteEqual => self.b.vote_equal(value),
            FirstLane => self.b.first_lane(value),
            Reduce => self.b.reduce(value, op),
            ClusteredReduce => self.b.clustered_reduce(value, op, cluster_size),
            InclusiveScan => self.b.inclusive_scan(value, op),
            ExclusiveScan => self.b.exclusive_scan(value, op),
            _ => self.shuffle(operation, value),
        }
    }

    /// Gives 0 where the source lane is not active. A ballot tells, and the same shuffle of the
    /// lanes' indices cannot, since its result is then unspecified too.
    fn shuffle(&mut self, operation: Operation, value: Value) -> Value {
        let Operation { intrinsic, sources, cluster_size, .. } = operation;
        let range = match intrinsic {
            Shuffle => 32,
            QuadBroadcast => 4,
            _ => 8,
        };
        let (operand, lane) = (self.bits(sources[1], range - 1), self.b.lane_index());
        let ahead = self.b.ins().iadd(lane, operand);
        let (shuffled, source) = match intrinsic {
            Shuffle => (self.b.shuffle(value, operand), operand),
            ShuffleXor => (self.b.shuffle_xor(value, operand), self.b.ins().bxor(lane, operand)),
            ShuffleUp => (self.b.shuffle_up(value, operand), self.b.ins().isub(lane, operand)),
            ShuffleDown => (self.b.shuffle_down(value, operand), ahead),
            Rotate => {
                let source = self.in_cluster(lane, ahead, cluster_size);
                (self.b.rotate(value, operand, cluster_size), source)
            }
            _ => (self.b.quad_broadcast(value, operand), self.in_cluster(lane, operand, 4)),
        };
        let (always, zero, one) = (self.b.ins().iconst(I8, 1), self.int(0), self.int(1));
        let (active, size) = (self.b.ballot(always), self.b.subgroup_size());
        let exists = self.b.ins().icmp(IntCC::UnsignedLessThan, source, size);
        let bit = self.b.ins().ushr(active, source);
        let bit = self.b.ins().band(bit, one);
        let is_active = self.b.ins().select(exists, bit, zero);
        let dword = self.dword_of(shuffled);
        self.b.ins().select(is_active, dword, zero)
    }

    fn in_cluster(&mut self, lane: Value, index: Value, cluster_size: u32) -> Value {
        let (size, cluster_size, one) =
            (self.b.subgroup_size(), self.int(cluster_size), self.int(1));
        let size = self.b.ins().umin(size, cluster_size);
        let within = self.b.ins().isub(size, one);
        self.b.ins().bitselect(within, index, lane)
    }

    fn dword_of(&mut self, mut value: Value) -> Value {
        let ty = self.b.func.dfg.value_type(value);
        if ty.is_float() {
            value = self.b.ins().bitcast(ty.as_int(), MemFlagsData::new(), value);
        }
        match ty.as_int() {
            I64 => {
                let (low, high) = self.b.ins().isplit(value);
                self.b.ins().bxor(low, high)
            }
            I32 => value,
            _ => self.b.ins().uextend(I32, value),
        }
    }

    fn blocks<const N: usize>(&mut self) -> [Block; N] {
        [(); N].map(|()| self.b.create_block())
    }

    fn get(&mut self, variable: usize) -> Value {
        self.b.use_var(self.variables[variable])
    }

    fn bits(&mut self, variable: usize, mask: u32) -> Value {
        let (value, mask) = (self.get(variable), self.int(mask));
        self.b.ins().band(value, mask)
    }

    fn int(&mut self, value: u32) -> Value {
        self.b.ins().iconst(I32, i64::from(value))
    }
}
