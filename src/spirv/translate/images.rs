//! Storage images, texel fetches and sampling at an explicit level or by gradients.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::types::{F32, I32};
use rustc_hash::FxHashMap;
use spirv::{Dim, ImageOperands, Op};

use super::Translator;
use super::linear::dot;
use super::types::{Image, Kind, Layout, TypeRef};
use super::values::Reals;
use crate::spirv::emit::{Real, Scalar, Scalars};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result};

/// The optional operands that change a result.
#[derive(Default)]
struct Options {
    level: Option<Id>,
    gradients: Option<[Id; 2]>,
    offset: Option<Id>,
    min_level: Option<Id>,
    is_coherent: bool,
}

impl Options {
    /// `at` is the index of the mask among the operands.
    fn parse(inst: Instruction, at: usize) -> Result<Self> {
        let mask = ImageOperands::from_bits_retain(inst.optional(at).unwrap_or(0));
        let (mut options, mut ids) = (Self::default(), inst.ids_from(at + 1));
        let mut next = || ids.next().ok_or_else(|| invalid("an image operand is missing"));
        for flag in mask {
            match flag {
                ImageOperands::LOD => options.level = Some(next()?),
                ImageOperands::GRAD => options.gradients = Some([next()?, next()?]),
                ImageOperands::CONST_OFFSET | ImageOperands::OFFSET => {
                    options.offset = Some(next()?)
                }
                ImageOperands::MIN_LOD => options.min_level = Some(next()?),
                ImageOperands::MAKE_TEXEL_AVAILABLE | ImageOperands::MAKE_TEXEL_VISIBLE => {
                    next()?;
                    options.is_coherent = true;
                }
                ImageOperands::VOLATILE_TEXEL => options.is_coherent = true,
                ImageOperands::NON_PRIVATE_TEXEL
                | ImageOperands::SIGN_EXTEND
                | ImageOperands::ZERO_EXTEND
                | ImageOperands::NONTEMPORAL => {}
                _ => return Err(unsupported(format_args!("{flag:?} in {inst}"))),
            }
        }
        Ok(options)
    }
}

/// The storage images whose variables are `Coherent` or `Volatile`. The decoration is not part of
/// an image's type, so it has to follow the handle.
#[derive(Default)]
pub(super) struct CoherentImages {
    by_handle: FxHashMap<Scalar, bool>,
    is_any_coherent: bool,
}

impl CoherentImages {
    pub(super) fn note(&mut self, handle: Scalar, is_coherent: bool) {
        *self.by_handle.entry(handle).or_default() |= is_coherent;
        self.is_any_coherent |= is_coherent;
    }

    /// A handle that has been through a phi or a select may be that of any image.
    fn has(&self, handle: Scalar) -> bool {
        self.by_handle.get(&handle).copied().unwrap_or(self.is_any_coherent)
    }
}

impl Image {
    /// The coordinates of a point in one layer.
    fn dimensions(self) -> usize {
        match self.dim {
            Dim::Dim2D => 2,
            Dim::Dim3D | Dim::DimCube => 3,
            _ => 1,
        }
    }

    fn coordinates(self) -> usize {
        self.dimensions() + usize::from(self.is_arrayed)
    }
}

impl<'a> Translator<'a> {
    pub(super) fn image_of(&self, ty: TypeRef) -> Result<Image> {
        match self.types[ty].kind {
            Kind::Image(image) | Kind::SampledImage(image) => Ok(image),
            _ => Err(invalid("an operand is not an image")),
        }
    }

    /// An image or a sampled image: its type, and the image's handle.
    fn image(&mut self, id: Id) -> Result<(Image, Scalar)> {
        let operand = self.operand(id)?;
        Ok((self.image_of(operand.ty)?, self.scalars_of(operand)[0]))
    }

    pub(super) fn image_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let emit = self.emit;
        match inst.op {
            Op::Image => {
                let (_, handle) = self.image(inst.argument(0)?)?;
                self.define(inst, [handle])
            }
            Op::ImageRead | Op::ImageFetch => {
                let options = Options::parse(inst, 4)?;
                let mut args = self.texel(inst.argument(0)?, inst.argument(1)?, &options)?;
                if inst.op == Op::ImageRead {
                    let load = match options.is_coherent || self.coherent_images.has(args[0]) {
                        true => Intrinsic::CoherentImageLoad,
                        false => Intrinsic::ImageLoad,
                    };
                    return self.define_texel(inst, emit.call(load, &args)).map(|()| true);
                }
                args.push(self.level(options.level)?);
                self.define_texel(inst, emit.call(Intrinsic::ImageFetch, &args))
            }
            Op::ImageWrite => {
                let options = Options::parse(inst, 3)?;
                let mut args = self.texel(inst.id(0)?, inst.id(1)?, &options)?;
                args.extend(self.channels(inst.id(2)?)?);
                let store = match options.is_coherent || self.coherent_images.has(args[0]) {
                    true => Intrinsic::CoherentImageStore,
                    false => Intrinsic::ImageStore,
                };
                emit.call(store, &args);
                Ok(())
            }
            Op::ImageSampleExplicitLod | Op::ImageSampleProjExplicitLod => self.sample(inst),
            Op::ImageQuerySize | Op::ImageQuerySizeLod | Op::ImageQueryLevels => self.size(inst),
            _ => return Ok(false),
        }?;
        Ok(true)
    }

    fn level(&mut self, level: Option<Id>) -> Result<Scalar> {
        level.map_or(Ok(Scalar::u32(0)), |id| Ok(self.emit.sign_extend(self.scalar(id)?, I32)))
    }

    /// The handle, the number of coordinates and three coordinates.
    fn texel(&mut self, image: Id, coordinates: Id, options: &Options) -> Result<Scalars> {
        let ((image, handle), emit) = (self.image(image)?, self.emit);
        // A cube's face and layer are one coordinate here.
        let count = image.coordinates().min(3);
        let coordinates = self.scalars(coordinates)?;
        let coordinates = coordinates.get(..count).ok_or_else(too_few_coordinates)?;
        let offsets = options.offset.map(|id| self.scalars(id)).transpose()?.unwrap_or_default();
        let component = |of: &[Scalar], axis: usize| {
            of.get(axis).map_or(Scalar::u32(0), |&scalar| emit.sign_extend(scalar, I32))
        };
        let coordinate = |axis| emit.iadd(component(coordinates, axis), component(&offsets, axis));
        Ok([handle, Scalar::u32(count as u32)].into_iter().chain((0..3).map(coordinate)).collect())
    }

    /// Whether a scalar or a vector holds floats.
    fn is_float(&self, ty: TypeRef) -> bool {
        let component = self.types.elements(ty.into(), Layout::Flat).map_or(ty, |of| of.shape.ty);
        self.types[component].kind == Kind::Float
    }

    /// The four dwords that a texel is written from.
    fn channels(&mut self, texel: Id) -> Result<[Scalar; 4]> {
        let (texel, emit) = (self.operand(texel)?, self.emit);
        let dword = |&channel: &Scalar| match self.is_float(texel.ty) {
            true => emit.bitcast(emit.real(channel).scalar, I32),
            false => emit.bitcast(channel, I32),
        };
        let channels = self.scalars_of(texel);
        Ok(std::array::from_fn(|index| channels.get(index).map_or(Scalar::u32(0), dword)))
    }

    fn define_texel(&mut self, inst: Instruction, dwords: Scalars) -> Result<()> {
        let (ty, emit) = (self.result_type(inst)?, self.emit);
        let dwords = dwords.into_iter().take(self.types[ty].scalars as usize);
        match self.is_float(ty) {
            true => {
                self.define_reals(inst, dwords.map(|dword| emit.real(emit.bitcast(dword, F32))))
            }
            false => self.define(inst, dwords),
        }
    }

    fn sample(&mut self, inst: Instruction) -> Result<()> {
        let (options, emit) = (Options::parse(inst, 4)?, self.emit);
        let (image, _) = self.image(inst.argument(0)?)?;
        let [handle, sampler] = self.array(inst.argument(0)?)?;
        let (given, count) = (self.reals(inst.argument(1)?)?, image.coordinates());
        self.set_precision(inst)?;
        let mut coordinates =
            Reals::from_slice(given.get(..count).ok_or_else(too_few_coordinates)?);
        if inst.op == Op::ImageSampleProjExplicitLod {
            let divisor = *given.get(count).ok_or_else(too_few_coordinates)?;
            coordinates.iter_mut().for_each(|coordinate| *coordinate = *coordinate / divisor);
        }
        let offsets = self.packed_offsets(options.offset)?;
        let leading = [handle, sampler, Scalar::u32(offsets), Scalar::u32(count as u32)];
        let zero = emit.number(F32, 0.0);
        let mut level = match (options.level, options.gradients) {
            (Some(level), _) => self.real(level)?,
            (_, Some([along_x, along_y])) if image.dimensions() < 3 && !image.is_arrayed => {
                let axes = [coordinates, self.reals(along_x)?, self.reals(along_y)?];
                let mut args = Scalars::from_slice(&leading);
                for axis in 0..2 {
                    args.extend(axes.iter().map(|it| it.get(axis).unwrap_or(&zero).scalar));
                }
                args.push(options.min_level.map_or(Ok(zero), |id| self.real(id))?.scalar);
                return self.define_texel(inst, emit.call(Intrinsic::ImageSampleGradients, &args));
            }
            (_, Some(gradients)) => self.level_for(image, handle, &coordinates, gradients)?,
            _ => return Err(invalid(format!("{inst} has neither a level nor gradients"))),
        };
        if let Some(least) = options.min_level {
            level = level.max(self.real(least)?);
        }
        coordinates.resize(4, zero);
        let reals = coordinates.into_iter().chain([level]).map(|real| real.scalar);
        let args: Scalars = leading.into_iter().chain(reals).collect();
        self.define_texel(inst, emit.call(Intrinsic::ImageSample, &args))
    }

    fn packed_offsets(&mut self, offset: Option<Id>) -> Result<u32> {
        let offsets = offset.map(|id| self.scalars(id)).transpose()?.unwrap_or_default();
        offsets.iter().zip([8, 4, 0]).try_fold(0, |packed, (offset, shift)| {
            let bits =
                offset.bits().ok_or_else(|| unsupported("a sample offset that is not constant"))?;
            Ok(packed | (bits as u32 & 0xf) << shift)
        })
    }

    /// The level for isotropic filtering, by the formulas of Vulkan's "Scale Factor Operation".
    /// `sample_d` is not for volumes, cubes or arrays (isa.md 8).
    fn level_for(
        &mut self,
        image: Image,
        handle: Scalar,
        point: &[Real<'a>],
        gradients: [Id; 2],
    ) -> Result<Real<'a>> {
        let emit = self.emit;
        let size = emit.call(Intrinsic::ImageSize, &[handle, Scalar::u32(0)]);
        let texels = |axis: usize| emit.to_real(size[axis], false, F32);
        let mut squared_step = |id| -> Result<Real<'a>> {
            let gradient = self.reals(id)?;
            let gradient = gradient.get(..image.dimensions()).ok_or_else(too_few_coordinates)?;
            let step: Reals = match image.dim {
                Dim::DimCube => {
                    on_face(point, gradient).into_iter().map(|x| x * texels(0)).collect()
                }
                _ => gradient.iter().enumerate().map(|(axis, &x)| x * texels(axis)).collect(),
            };
            Ok(dot(&step, &step))
        };
        Ok(squared_step(gradients[0])?.max(squared_step(gradients[1])?).log2() * 0.5)
    }

    fn size(&mut self, inst: Instruction) -> Result<()> {
        let ((image, handle), emit) = (self.image(inst.argument(0)?)?, self.emit);
        let level = (inst.op == Op::ImageQuerySizeLod).then(|| inst.argument(1)).transpose()?;
        let mut size = emit.call(Intrinsic::ImageSize, &[handle, Scalar::u32(0)]);
        let level = self.level(level)?;
        if level != Scalar::u32(0) {
            // Wa_1809626530 forbids asking for a level that may not exist. A null image stays empty.
            let sides = if image.dim == Dim::DimCube { 2 } else { image.dimensions() };
            for side in &mut size[..sides] {
                let halved = emit.integer(Opcode::Umax, emit.ushr(*side, level), Scalar::u32(1));
                *side = emit.integer(Opcode::Umin, *side, halved);
            }
        }
        if inst.op == Op::ImageQueryLevels {
            size.rotate_right(1);
        } else if image.dim == Dim::DimCube && image.is_arrayed && image.is_storage {
            // It is bound as an array of faces.
            size[2] = emit.integer(Opcode::Udiv, size[2], Scalar::u32(6));
        }
        let (ty, lane) = (self.result_type(inst)?, self.result_lane(inst)?);
        let wanted = size.into_iter().take(self.types[ty].scalars as usize);
        self.define(inst, wanted.map(|extent| emit.zero_extend(extent, lane)))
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

fn too_few_coordinates() -> crate::Error {
    invalid("there are too few coordinates for the image")
}
