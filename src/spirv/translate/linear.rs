//! Products of vectors and matrices. A matrix is its columns, one after another.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I8;
use smallvec::SmallVec;
use spirv::Op;

use super::Translator;
use super::types::Kind;
use super::values::{Reals, ToReal};
use crate::Result;
use crate::spirv::emit::{Emitter, Real, Scalar, Scalars};
use crate::spirv::faults::invalid;
use crate::spirv::words::{Id, Instruction};

/// A vector is a matrix of one column.
pub(super) struct Matrix<'e> {
    elements: Reals<'e>,
    rows: usize,
}

type Indices = SmallVec<[usize; 4]>;

impl<'e> Matrix<'e> {
    fn columns(&self) -> usize {
        self.elements.len() / self.rows
    }

    fn at(&self, column: usize, row: usize) -> Real<'e> {
        self.elements[column * self.rows + row]
    }

    fn transposed(mut self) -> Self {
        let columns = self.columns();
        if self.rows > 1 && columns > 1 {
            let element = |index| self.at(index % columns, index / columns);
            self.elements = (0..self.elements.len()).map(element).collect();
        }
        Self { rows: columns, ..self }
    }

    fn times(&self, other: &Self) -> Result<Reals<'e>> {
        if self.columns() != other.rows {
            return Err(invalid("the factors of a product do not fit each other"));
        }
        let mut product = Reals::new();
        for column in other.elements.chunks(other.rows) {
            for row in 0..self.rows {
                product
                    .push(sum_of_products(other.rows, |term| (self.at(term, row), column[term])));
            }
        }
        Ok(product)
    }

    /// The determinant of some columns and rows, expanded along the first column.
    fn minor(&self, columns: &[usize], rows: &[usize]) -> Real<'e> {
        if let [row] = *rows {
            return self.at(columns[0], row);
        }
        let factors = |index: usize| {
            (self.at(columns[0], rows[index]), self.minor(&columns[1..], &without(rows, index)))
        };
        let (element, minor) = factors(0);
        (1..rows.len()).fold(element * minor, |sum, index| {
            let (element, minor) = factors(index);
            alternate(element, index).mul_add(minor, sum)
        })
    }

    pub(super) fn determinant(&self) -> Real<'e> {
        let all: Indices = (0..self.rows).collect();
        self.minor(&all, &all)
    }

    pub(super) fn inverse(&self) -> Reals<'e> {
        let (size, all) = (self.rows, (0..self.rows).collect::<Indices>());
        let cofactor = |at: usize| {
            let (column, row) = (at / size, at % size);
            alternate(self.minor(&without(&all, column), &without(&all, row)), column + row)
        };
        let cofactors = Self { elements: (0..size * size).map(cofactor).collect(), rows: size };
        let scale = dot(&self.elements[..size], &cofactors.elements[..size]).recip();
        cofactors.transposed().elements.into_iter().map(|element| element * scale).collect()
    }
}

fn without(indices: &[usize], position: usize) -> Indices {
    let mut rest = Indices::from_slice(indices);
    rest.remove(position);
    rest
}

fn alternate(real: Real, index: usize) -> Real {
    if index.is_multiple_of(2) { real } else { -real }
}

/// The vectors are equally long, and not empty.
pub(super) fn dot<'e>(a: &[Real<'e>], b: &[Real<'e>]) -> Real<'e> {
    sum_of_products(a.len(), |term| (a[term], b[term]))
}

/// A term with a factor of 1 goes first, since it needs no instruction there.
fn sum_of_products<'e>(terms: usize, factors: impl Fn(usize) -> (Real<'e>, Real<'e>)) -> Real<'e> {
    let has_one = |(a, b): (Real, Real)| a.constant() == Some(1.0) || b.constant() == Some(1.0);
    let first = (0..terms).position(|term| has_one(factors(term))).unwrap_or(0);
    let (a, b) = factors(first);
    (0..terms)
        .filter(|&term| term != first)
        .map(factors)
        .fold(a * b, |sum, (a, b)| a.mul_add(b, sum))
}

impl<'a> Translator<'a> {
    fn matrix(&mut self, id: Id, real: ToReal<'a>) -> Result<Matrix<'a>> {
        let (ty, elements) = (self.operand(id)?.ty, self.reals_as(id, real)?);
        let rows = match self.types[ty].kind {
            Kind::Matrix { count, .. } => elements.len() / count as usize,
            _ => elements.len(),
        };
        Ok(Matrix { elements, rows })
    }

    pub(super) fn square_matrix(&mut self, id: Id) -> Result<Matrix<'a>> {
        let matrix = self.matrix(id, Emitter::real)?;
        match matrix.rows == matrix.columns() && matrix.rows > 1 {
            true => Ok(matrix),
            false => Err(invalid(format!("{id} is not a square matrix"))),
        }
    }

    pub(super) fn linear_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let (is_first_transposed, is_second_transposed) = match inst.op {
            Op::MatrixTimesVector | Op::MatrixTimesMatrix => (false, false),
            Op::Dot | Op::VectorTimesMatrix => (true, false),
            Op::OuterProduct => (false, true),
            Op::VectorTimesScalar | Op::MatrixTimesScalar => {
                let a = self.reals_as(inst.argument(0)?, Emitter::native_real)?;
                let factor = self.emit.native_real(self.scalar(inst.argument(1)?)?);
                self.set_precision(inst)?;
                return self.define_reals(inst, a.into_iter().map(|a| a * factor)).map(|()| true);
            }
            Op::Transpose => {
                let transposed = self.matrix(inst.argument(0)?, Emitter::native_real)?.transposed();
                return self
                    .define(inst, transposed.elements.iter().map(|it| it.scalar))
                    .map(|()| true);
            }
            Op::SDot | Op::UDot | Op::SUDot | Op::SDotAccSat | Op::UDotAccSat | Op::SUDotAccSat => {
                return self.integer_dot(inst).map(|()| true);
            }
            _ => return Ok(false),
        };
        let oriented = |matrix: Matrix<'a>, flip| if flip { matrix.transposed() } else { matrix };
        let a =
            oriented(self.matrix(inst.argument(0)?, Emitter::native_real)?, is_first_transposed);
        let b =
            oriented(self.matrix(inst.argument(1)?, Emitter::native_real)?, is_second_transposed);
        self.set_precision(inst)?;
        self.define_reals(inst, a.times(&b)?).map(|()| true)
    }

    fn integer_dot(&mut self, inst: Instruction) -> Result<()> {
        let (emit, lane) = (self.emit, self.result_lane(inst)?.as_int());
        let is_signed = !matches!(inst.op, Op::UDot | Op::UDotAccSat);
        let mut vector = |index, is_signed| -> Result<Scalars> {
            let mut scalars = self.scalars(inst.argument(index)?)?;
            if let [packed] = scalars[..] {
                scalars =
                    (0..4).map(|byte| emit.field(packed, Scalar::u32(8 * byte), I8)).collect();
            }
            let widen =
                |x| if is_signed { emit.sign_extend(x, lane) } else { emit.zero_extend(x, lane) };
            Ok(scalars.into_iter().map(widen).collect())
        };
        let (a, b) =
            (vector(0, is_signed)?, vector(1, matches!(inst.op, Op::SDot | Op::SDotAccSat))?);
        let zero = Scalar::zero(lane);
        let dot = a.into_iter().zip(b).fold(zero, |sum, (a, b)| emit.iadd(sum, emit.imul(a, b)));
        if let Op::SDot | Op::UDot | Op::SUDot = inst.op {
            return self.define(inst, [dot]);
        }
        let addend = self.scalar(inst.argument(2)?)?;
        let (sum, ones) = (emit.iadd(dot, addend), dot.like(-1));
        let (overflows, bound) = if is_signed {
            let changed = emit.and(emit.xor(sum, dot), emit.xor(sum, addend));
            let sign = emit.sshr(dot, Scalar::u32(lane.bits() - 1));
            let greatest = emit.ushr(ones, Scalar::u32(1));
            (emit.icmp(IntCC::SignedLessThan, changed, zero), emit.xor(sign, greatest))
        } else {
            (emit.icmp(IntCC::UnsignedLessThan, sum, dot), ones)
        };
        self.define(inst, [emit.select(overflows, bound, sum)])
    }
}
