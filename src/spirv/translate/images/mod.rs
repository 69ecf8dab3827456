//! Image instructions: their operands, and the reads, writes and queries that need no sampler.

mod atomics;
mod sampling;
mod sparse;

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::types::{F32, I32, I64};
use rustc_hash::FxHashMap;
use spirv::{Dim, ImageOperands, Op};

use super::Translator;
use super::types::{Image, Kind, Layout, TypeRef};
use super::values::Meaning;
use crate::spirv::emit::{Scalar, Scalars};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result};

/// The optional operands that change a result.
#[derive(Default)]
struct Options {
    level: Option<Id>,
    bias: Option<Id>,
    gradients: Option<[Id; 2]>,
    offset: Option<Id>,
    /// An offset for each texel of a gather.
    four_offsets: Option<Id>,
    sample: Option<Id>,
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
                ImageOperands::BIAS => options.bias = Some(next()?),
                ImageOperands::LOD => options.level = Some(next()?),
                ImageOperands::GRAD => options.gradients = Some([next()?, next()?]),
                ImageOperands::CONST_OFFSET | ImageOperands::OFFSET => {
                    options.offset = Some(next()?)
                }
                ImageOperands::CONST_OFFSETS | ImageOperands::OFFSETS => {
                    options.four_offsets = Some(next()?)
                }
                ImageOperands::SAMPLE => options.sample = Some(next()?),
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

    /// Storage images and gathers of comparisons have only their first level.
    fn parse_without_level(inst: Instruction, at: usize) -> Result<Self> {
        let options = Self::parse(inst, at)?;
        match options.level.or(options.bias) {
            Some(_) => Err(unsupported(format_args!("a level in {inst}"))),
            None => Ok(options),
        }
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
            Op::ImageRead | Op::ImageSparseRead => {
                let options = Options::parse_without_level(inst, 4)?;
                let args = self.texel(inst.argument(0)?, inst.argument(1)?, &options)?;
                let load = match options.is_coherent || self.coherent_images.has(args[0]) {
                    true => Intrinsic::CoherentImageLoad,
                    false => Intrinsic::ImageLoad,
                };
                self.look_up(inst, load, &args)
            }
            Op::ImageFetch | Op::ImageSparseFetch => {
                let options = Options::parse(inst, 4)?;
                let mut args = self.texel(inst.argument(0)?, inst.argument(1)?, &options)?;
                args.push(self.index(options.sample.or(options.level))?);
                let fetch =
                    options.sample.map_or(Intrinsic::ImageFetch, |_| Intrinsic::ImageFetchSample);
                self.look_up(inst, fetch, &args)
            }
            Op::ImageWrite => {
                let options = Options::parse_without_level(inst, 3)?;
                let mut args = self.texel(inst.id(0)?, inst.id(1)?, &options)?;
                args.extend(self.channels(inst.id(2)?)?);
                let store = match options.is_coherent || self.coherent_images.has(args[0]) {
                    true => Intrinsic::CoherentImageStore,
                    false => Intrinsic::ImageStore,
                };
                emit.call(store, &args);
                Ok(())
            }
            Op::ImageSampleImplicitLod
            | Op::ImageSampleProjImplicitLod
            | Op::ImageSampleDrefImplicitLod
            | Op::ImageSampleProjDrefImplicitLod
            | Op::ImageSampleExplicitLod
            | Op::ImageSampleProjExplicitLod
            | Op::ImageSampleDrefExplicitLod
            | Op::ImageSampleProjDrefExplicitLod => self.sample(inst, Op::ImageSampleImplicitLod),
            Op::ImageSparseSampleImplicitLod
            | Op::ImageSparseSampleExplicitLod
            | Op::ImageSparseSampleDrefImplicitLod
            | Op::ImageSparseSampleDrefExplicitLod => {
                self.sample(inst, Op::ImageSparseSampleImplicitLod)
            }
            Op::ImageGather
            | Op::ImageDrefGather
            | Op::ImageSparseGather
            | Op::ImageSparseDrefGather => self.gather(inst),
            Op::ImageSparseTexelsResident => self.texels_resident(inst),
            Op::ImageQueryLod => self.query_level(inst),
            Op::ImageQuerySamples => {
                let ((_, handle), lane) = (self.image(inst.argument(0)?)?, self.result_lane(inst)?);
                let count = emit.call(Intrinsic::ImageSampleCount, &[handle])[0];
                self.define(inst, [emit.zero_extend(count, lane)])
            }
            Op::ImageTexelPointer | Op::UntypedImageTexelPointerEXT => self.texel_pointer(inst),
            Op::ImageQuerySize | Op::ImageQuerySizeLod | Op::ImageQueryLevels => self.size(inst),
            _ => return self.image_atomic(inst),
        }?;
        Ok(true)
    }

    /// A level or a sample, which is 0 if it is not given.
    fn index(&mut self, id: Option<Id>) -> Result<Scalar> {
        id.map_or(Ok(Scalar::u32(0)), |id| Ok(self.emit.sign_extend(self.scalar(id)?, I32)))
    }

    /// The handle, the number of coordinates and three coordinates.
    fn texel(&mut self, image: Id, coordinates: Id, options: &Options) -> Result<Scalars> {
        let image = self.image(image)?;
        self.texel_of(image, coordinates, options)
    }

    fn texel_of(
        &mut self,
        (image, handle): (Image, Scalar),
        coordinates: Id,
        options: &Options,
    ) -> Result<Scalars> {
        let emit = self.emit;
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
        if let Some(&qword) = channels.first().filter(|first| first.ty() == I64) {
            let [low, high] = [0, 32].map(|shift| emit.field(qword, Scalar::u32(shift), I32));
            return Ok([low, high, Scalar::u32(0), Scalar::u32(0)]);
        }
        Ok(std::array::from_fn(|index| channels.get(index).map_or(Scalar::u32(0), dword)))
    }

    fn look_up(&mut self, inst: Instruction, lookup: Intrinsic, args: &[Scalar]) -> Result<()> {
        let code = self.residency_code(inst, lookup, args);
        self.define_texel(inst, code, self.emit.call(lookup, args))
    }

    /// A sparse instruction's result has its residency code before its texel.
    fn define_texel(
        &mut self,
        inst: Instruction,
        code: Option<Scalar>,
        dwords: Scalars,
    ) -> Result<()> {
        let (ty, emit) = (self.result_type(inst)?, self.emit);
        let (code, ty) = match code {
            Some(code) => self.sparse_result(ty, code).map(|(code, texel)| (Some(code), texel))?,
            None => (None, ty),
        };
        let (lane, count) = (self.types.lane(ty)?, self.types[ty].scalars as usize);
        let channels: Scalars = match dwords[..] {
            // The hardware takes a texel of 64 bits for two channels of 32.
            [low, high, ..] if lane == I64 => {
                let red = emit.join_fields(&[low, high], 32, I64);
                [red, red.like(0), red.like(0), red.like(1)].into_iter().take(count).collect()
            }
            _ if self.is_float(ty) => {
                let real = |dword| emit.real(emit.bitcast(dword, F32)).result(lane);
                dwords.into_iter().take(count).map(real).collect()
            }
            _ => dwords.into_iter().take(count).collect(),
        };
        let texel = self.push_value(ty, channels.iter().copied())?;
        match code {
            Some(code) => self.define(inst, [code].into_iter().chain(channels)),
            None => self.bind(inst.result()?, Meaning::Value(texel)),
        }
    }

    /// The length at a level of a side of level 0. A null image stays empty.
    fn side_at(&self, side: Scalar, level: Scalar) -> Scalar {
        let halved = self.emit.integer(Opcode::Umax, self.emit.ushr(side, level), Scalar::u32(1));
        self.emit.integer(Opcode::Umin, side, halved)
    }

    fn size(&mut self, inst: Instruction) -> Result<()> {
        let ((image, handle), emit) = (self.image(inst.argument(0)?)?, self.emit);
        let level = (inst.op == Op::ImageQuerySizeLod).then(|| inst.argument(1)).transpose()?;
        let mut size = emit.call(Intrinsic::ImageSize, &[handle, Scalar::u32(0)]);
        let level = self.index(level)?;
        if level != Scalar::u32(0) {
            // Wa_1809626530 forbids asking for a level that may not exist.
            let sides = if image.dim == Dim::DimCube { 2 } else { image.dimensions() };
            size[..sides].iter_mut().for_each(|side| *side = self.side_at(*side, level));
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

fn too_few_coordinates() -> crate::Error {
    invalid("there are too few coordinates for the image")
}
