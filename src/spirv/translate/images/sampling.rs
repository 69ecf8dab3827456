//! Samples at a level or by gradients, given or implicit, and gathers, each with or without a comparison.

use cranelift_codegen::ir::types::{F32, I32};
use spirv::{Dim, Op};

use super::{Options, too_few_coordinates};
use crate::spirv::emit::{Real, Scalar, Scalars};
use crate::spirv::faults::invalid;
use crate::spirv::translate::Translator;
use crate::spirv::translate::linear::dot;
use crate::spirv::translate::types::Image;
use crate::spirv::translate::values::Reals;
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result};

/// The texel offsets that a message's header has room for.
const HEADER_OFFSETS: std::ops::Range<i32> = -8..8;

/// The place of a gather's texel with the least coordinates, which is the one that an offset names.
const FIRST_TEXEL: usize = 3;

impl<'a> Translator<'a> {
    pub(super) fn sample(&mut self, inst: Instruction, first_of_family: Op) -> Result<()> {
        // A family's opcodes run through every combination of these three.
        let variant = inst.op as u32 - first_of_family as u32;
        let [is_explicit, compares, projects] = [1, 2, 4].map(|bit| variant & bit != 0);
        let (options, emit) = (Options::parse(inst, 4 + usize::from(compares))?, self.emit);
        let (image, _) = self.image(inst.argument(0)?)?;
        let handles @ [handle, _] = self.array(inst.argument(0)?)?;
        let (given, count) = (self.reals(inst.argument(1)?)?, image.coordinates());
        self.set_precision(inst)?;
        let mut point = Reals::from_slice(given.get(..count).ok_or_else(too_few_coordinates)?);
        let mut reference = compares.then(|| self.real(inst.argument(2)?)).transpose()?;
        if projects {
            let divisor = *given.get(count).ok_or_else(too_few_coordinates)?;
            point.iter_mut().chain(&mut reference).for_each(|it| *it = *it / divisor);
        }
        let gradients = match options.gradients {
            Some([along_x, along_y]) => Some([self.reals(along_x)?, self.reals(along_y)?]),
            None if is_explicit => None,
            None => {
                let bias = options.bias.map(|id| self.real(id)).transpose()?;
                Some(self.implicit_gradients(inst, &point[..image.dimensions()], bias)?)
            }
        };
        let offsets = self.offsets(options.offset)?;
        let mut args = self.lookup_arguments(handles, &offsets, &point);
        let zero = emit.number(F32, 0.0);
        // A message has room for a reference or a least level, but not for both.
        let takes_gradients = image.dimensions() < 3
            && !image.is_arrayed
            && !(compares && options.min_level.is_some());
        let mut level = match (options.level, gradients) {
            (Some(level), _) => self.real(level)?,
            (_, Some([along_x, along_y])) if takes_gradients => {
                let axes = [point, along_x, along_y];
                // Here each coordinate is followed by its gradients.
                args.truncate(args.len() - 4);
                for axis in 0..2 {
                    args.extend(axes.iter().map(|it| it.get(axis).unwrap_or(&zero).scalar));
                }
                let least = options.min_level.map_or(Ok(zero), |id| self.real(id))?;
                let (sample, last) = match reference {
                    Some(reference) => (Intrinsic::ImageSampleGradientsCompare, reference),
                    None => (Intrinsic::ImageSampleGradients, least),
                };
                args.push(last.scalar);
                return self.look_up(inst, sample, &args);
            }
            (_, Some(gradients)) => self.level_for(image, handle, &point, gradients)?,
            _ => return Err(invalid(format!("{inst} has neither a level nor gradients"))),
        };
        if let Some(least) = options.min_level {
            level = level.max(self.real(least)?);
        }
        args.extend([level].into_iter().chain(reference).map(|real| real.scalar));
        let sample = if compares { Intrinsic::ImageSampleCompare } else { Intrinsic::ImageSample };
        self.look_up(inst, sample, &args)
    }

    pub(super) fn gather(&mut self, inst: Instruction) -> Result<()> {
        let compares = matches!(inst.op, Op::ImageDrefGather | Op::ImageSparseDrefGather);
        let parse = if compares { Options::parse_without_level } else { Options::parse };
        let (options, emit) = (parse(inst, 5)?, self.emit);
        let (image, _) = self.image(inst.argument(0)?)?;
        let handles = self.array(inst.argument(0)?)?;
        let given = self.reals(inst.argument(1)?)?;
        let point = given.get(..image.coordinates()).ok_or_else(too_few_coordinates)?;
        self.set_precision(inst)?;
        let is_implicit = self.module.gathers_have_levels && self.derivative_group.is_some();
        let level = match options {
            Options { level: Some(level), .. } => Some(self.real(level)?),
            Options { bias, .. } if bias.is_some() || is_implicit && !compares => {
                let bias = bias.map(|id| self.real(id)).transpose()?;
                let gradients =
                    self.implicit_gradients(inst, &point[..image.dimensions()], bias)?;
                Some(self.level_for(image, handles[0], point, gradients)?)
            }
            _ => None,
        };
        let last = match compares {
            true => self.real(inst.argument(2)?)?.scalar,
            false => match self.constant(inst.argument(2)?)? {
                channel @ 0..4 => Scalar::u32(channel as u32),
                channel => return Err(invalid(format!("{inst} gathers component {channel}"))),
            },
        };
        let gather = match level {
            _ if compares => Intrinsic::ImageGatherCompare,
            Some(_) => Intrinsic::ImageGatherLevel,
            None => Intrinsic::ImageGather,
        };
        let offsets = self.offsets(options.four_offsets.or(options.offset))?;
        let mut code = None;
        let mut gather_at = |offsets: &[Scalar]| {
            let mut args = self.gather_arguments(handles, offsets, point, level);
            args.extend(level.map(|it| it.scalar).into_iter().chain([last]));
            let own = self.residency_code(inst, gather, &args);
            code = own.map(|own| code.map_or(own, |others| emit.and(others, own)));
            emit.call(gather, &args)
        };
        let texels = match options.four_offsets {
            Some(_) => offsets.chunks(2).take(4).map(|it| gather_at(it)[FIRST_TEXEL]).collect(),
            None => gather_at(&offsets),
        };
        self.define_texel(inst, code, texels)
    }

    pub(super) fn query_level(&mut self, inst: Instruction) -> Result<()> {
        self.require_derivatives(inst)?;
        let ((image, _), emit) = (self.image(inst.argument(0)?)?, self.emit);
        let mut args = Scalars::from_slice(&self.array::<2>(inst.argument(0)?)?);
        let given = self.reals(inst.argument(1)?)?;
        let point = given.get(..image.dimensions()).ok_or_else(too_few_coordinates)?;
        args.push(Scalar::u32(point.len() as u32));
        args.extend((0..3).map(|axis| point.get(axis).map_or(Scalar::zero(F32), |it| it.scalar)));
        let levels = emit.call(Intrinsic::ImageLevel, &args);
        self.define_reals(inst, levels.into_iter().map(|level| emit.real(level)))
    }

    fn offsets(&mut self, id: Option<Id>) -> Result<Scalars> {
        let offsets = id.map(|id| self.scalars(id)).transpose()?.unwrap_or_default();
        Ok(offsets.into_iter().map(|offset| self.emit.sign_extend(offset, I32)).collect())
    }

    /// The arguments that samples and gathers start with, up to their fourth coordinate.
    fn lookup_arguments(
        &self,
        handles: [Scalar; 2],
        offsets: &[Scalar],
        point: &[Real],
    ) -> Scalars {
        let emit = self.emit;
        let packed =
            offsets.iter().zip([8, 4, 0]).fold(Scalar::u32(0), |packed, (&offset, shift)| {
                emit.or(packed, emit.shl(emit.and(offset, Scalar::u32(0xf)), Scalar::u32(shift)))
            });
        let coordinate = |axis: usize| point.get(axis).map_or(Scalar::zero(F32), |it| it.scalar);
        let leading = handles.into_iter().chain([packed, Scalar::u32(point.len() as u32)]);
        leading.chain((0..4).map(coordinate)).collect()
    }

    /// A gather's offsets reach from -32 to 31 and may differ by lane. Since it reads only one level,
    /// those that the header cannot take move the point instead.
    fn gather_arguments(
        &self,
        handles: [Scalar; 2],
        offsets: &[Scalar],
        point: &[Real<'a>],
        level: Option<Real<'a>>,
    ) -> Scalars {
        let emit = self.emit;
        let fits =
            |it: &Scalar| it.bits().is_some_and(|bits| HEADER_OFFSETS.contains(&(bits as i32)));
        if offsets.iter().all(fits) {
            return self.lookup_arguments(handles, offsets, point);
        }
        let mut size = emit.call(Intrinsic::ImageSize, &[handles[0], Scalar::u32(0)]);
        if let Some(level) = level {
            let last = emit.to_real(size[3], false, F32) - 1.0;
            let nearest = (level.min(last) + 0.5).max(level.like(0.0)).to_integer(false, I32);
            size[..2].iter_mut().for_each(|side| *side = self.side_at(*side, nearest));
        }
        let mut point = Reals::from_slice(point);
        for ((at, &offset), texels) in point.iter_mut().zip(offsets).zip(size) {
            *at = *at + emit.to_real(offset, true, F32) / emit.to_real(texels, false, F32);
        }
        self.lookup_arguments(handles, &[], &point)
    }

    /// The level for isotropic filtering, by the formulas of Vulkan's "Scale Factor Operation".
    /// `sample_d` is not for volumes, cubes or arrays (isa.md 8).
    fn level_for(
        &self,
        image: Image,
        handle: Scalar,
        point: &[Real<'a>],
        gradients: [Reals<'a>; 2],
    ) -> Result<Real<'a>> {
        let emit = self.emit;
        let size = emit.call(Intrinsic::ImageSize, &[handle, Scalar::u32(0)]);
        let texels = |axis: usize| emit.to_real(size[axis], false, F32);
        let squared_step = |gradient: &[Real<'a>]| -> Result<Real<'a>> {
            let gradient = gradient.get(..image.dimensions()).ok_or_else(too_few_coordinates)?;
            let step: Reals = match image.dim {
                Dim::DimCube => {
                    on_face(point, gradient).into_iter().map(|x| x * texels(0)).collect()
                }
                _ => gradient.iter().enumerate().map(|(axis, &x)| x * texels(axis)).collect(),
            };
            Ok(dot(&step, &step))
        };
        Ok(squared_step(&gradients[0])?.max(squared_step(&gradients[1])?).log2() * 0.5)
    }
}

/// How far a step of the direction moves its point on a cube's face, which has an edge of 1. The
/// component along the major axis comes out as zero.
fn on_face<'e>(direction: &[Real<'e>], step: &[Real<'e>]) -> [Real<'e>; 3] {
    let (major, along) = (1..3).fold((direction[0], step[0]), |(major, along), axis| {
        let is_less = direction[axis].abs().is_below(major.abs());
        (major.when(is_less, direction[axis]), along.when(is_less, step[axis]))
    });
    let (shrinkage, scale) = (along / major, 0.5 / major);
    std::array::from_fn(|axis| direction[axis].mul_add(-shrinkage, step[axis]) * scale)
}
