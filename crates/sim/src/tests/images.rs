use super::*;

/// A rig with an image of `R32Float` texels that count up from 10, and its handle.
fn rig(
    target: Target,
    kind: ImageKind,
    size: [u32; 3],
    levels: u32,
    inputs: &[&[u32]],
) -> (Rig, u32) {
    let mut rig = Rig::new(target, 0, inputs);
    let texels: Vec<u8> = (10..74u8).flat_map(|value| f32::from(value).to_le_bytes()).collect();
    let address = rig.gpu.allocate(texels.len() as u64, 64).unwrap();
    rig.gpu.write(address, &texels).unwrap();
    let image = Image { address, format: Format::R32Float, kind, size, levels };
    let handle = rig.gpu.add_surface(Surface::Image(image)).unwrap();
    (rig, handle)
}

/// The red of lane 0, from an image of 4 × 2 texels, or two layers of that, with two levels.
fn sample(
    op: SamplerOp,
    kind: ImageKind,
    sampler: Sampler,
    controls: u32,
    parameters: &[u32],
) -> u32 {
    let results = Target::ALL.map(|target| {
        let header = [0, 0, controls, 32, 0, 0, 0, 0];
        let inputs: Vec<_> = [&header[..]].into_iter().chain(parameters.chunks(1)).collect();
        let depth = if kind == ImageKind::Plane { 1 } else { 2 };
        let (mut rig, image) = rig(target, kind, [4, 2, depth], 2, &inputs);
        rig.gpu.set_sampler(32, sampler).unwrap();
        let message = Message::Sample { op, double_width: false, header: true };
        let send = send(Unit::Sampler, message, [(10, 4), (2, 1), (3, parameters.len() as u8)]);
        rig.r10_after(&[set(Reg::Address, image), send.bindless()]).unwrap()[0]
    });
    assert_eq!(results[0], results[1]);
    results[0]
}

fn filtered(kind: ImageKind, sampler: Sampler, parameters: &[f32]) -> f32 {
    let parameters: Vec<u32> = parameters.iter().map(|value| value.to_bits()).collect();
    f32::from_bits(sample(SamplerOp::SampleL, kind, sampler, 0, &parameters))
}

#[test]
fn wrap_modes_and_filters() {
    let row = |filter, wrap, u: f32| {
        filtered(
            ImageKind::Plane,
            Sampler { filter, wrap: [wrap; 3], ..Sampler::default() },
            &[0.0, u, 0.25],
        )
    };
    let wraps = [Wrap::Repeat, Wrap::MirroredRepeat, Wrap::ClampToEdge];
    assert_eq!(wraps.map(|wrap| row(Filter::Nearest, wrap, -0.3)), [12.0, 11.0, 10.0]);
    assert_eq!(wraps.map(|wrap| row(Filter::Linear, wrap, 1.0)), [11.5, 13.0, 13.0]);
    assert_eq!(row(Filter::Linear, Wrap::Repeat, 0.4375), 11.25);
}

#[test]
fn levels_layers_and_volumes() {
    let nearest = Sampler::default();
    let blending = Sampler { filter: Filter::Linear, level_filter: Filter::Linear, ..nearest };
    assert_eq!(filtered(ImageKind::Plane, nearest, &[0.7, 0.9, 0.1]), 19.0);
    assert_eq!(filtered(ImageKind::Plane, nearest, &[9.0, 0.1, 0.1]), 18.0);
    assert_eq!(
        filtered(ImageKind::Plane, blending, &[0.25, 0.25, 0.25]),
        0.75 * 10.5 + 0.25 * 18.0
    );
    assert_eq!(filtered(ImageKind::Layers, blending, &[0.0, 0.125, 0.25, 0.6]), 18.0);
    assert_eq!(filtered(ImageKind::Volume, blending, &[0.0, 0.125, 0.25, 0.5]), 14.0);
}

#[test]
fn the_longer_gradient_chooses_the_level() {
    let sampler = Sampler { level_filter: Filter::Linear, ..Sampler::default() };
    let red = |kind, parameters: [f32; 8]| {
        f32::from_bits(sample(SamplerOp::SampleD, kind, sampler, 0, &parameters.map(f32::to_bits)))
    };
    let plane = |[du_dx, dv_dx]: [f32; 2], [du_dy, dv_dy]: [f32; 2], least| {
        red(ImageKind::Plane, [0.9, du_dx, du_dy, 0.1, dv_dx, dv_dy, 0.0, least])
    };
    assert_eq!(plane([0.0, 0.0], [0.0, 0.0], 0.0), 13.0);
    assert_eq!(plane([0.25, 0.0], [0.0, 0.5], 0.0), 13.0);
    assert_eq!(plane([-0.5, 0.0], [0.0, 0.5], 0.0), 19.0);
    assert_eq!(plane([0.25, 0.0], [0.0, 1.0], 0.0), 19.0);
    assert!((plane([0.25, 0.5], [0.0, 0.0], 0.0) - 16.0).abs() < 1e-5);
    assert_eq!(plane([0.0, 0.0], [0.0, 0.0], 0.5), 16.0);
    assert_eq!(red(ImageKind::Layers, [0.9, 0.0, 0.0, 0.1, 0.0, 0.0, 1.0, 0.0]), 21.0);
}

#[test]
fn the_bias_and_the_range_move_the_level_and_choose_the_filter() {
    // Here level 0 has 11, or 10.5 when blended, and level 1 has 18.
    let red = |sampler, level| filtered(ImageKind::Plane, sampler, &[level, 0.25, 0.25]);
    let plain = Sampler { level_filter: Filter::Linear, ..Sampler::default() };
    let with_bias = |bias| Sampler { lod_bias: Lod::new(bias), ..plain };
    assert_eq!([red(with_bias(0.5), 0.0), red(with_bias(-1.5), 2.0)], [14.5; 2]);
    let ranged = Sampler { min_lod: Lod::new(0.25), max_lod: Lod::new(0.5), ..with_bias(1.0) };
    assert_eq!([red(ranged, -9.0), red(ranged, 0.0)], [12.75, 14.5]);

    let mixed = Sampler { min_filter: Some(Filter::Linear), ..Sampler::default() };
    assert_eq!([red(mixed, 0.0), red(mixed, 0.25)], [11.0, 10.5]);
    assert_eq!(red(Sampler { lod_bias: Lod::new(0.25), ..mixed }, 0.0), 10.5);
    assert_eq!(red(Sampler { max_lod: Lod::ZERO, ..mixed }, 0.25), 11.0);

    let point = [0.25_f32; 2].map(f32::to_bits);
    let gathered = |sampler| sample(SamplerOp::Gather4, ImageKind::Plane, sampler, 0, &point);
    assert_eq!(gathered(with_bias(1.0)), gathered(plain));
}

#[test]
fn unnormalized_coordinates_count_texels() {
    let sampler = Sampler { has_unnormalized_coordinates: true, ..Sampler::default() };
    assert_eq!(filtered(ImageKind::Plane, sampler, &[0.0, 2.5, 1.5]), 16.0);
}

#[test]
fn an_anisotropic_sample_is_the_mean_of_probes_in_a_larger_level() {
    // The footprint is 1 texel high, and 2 wide around the first texel's centre.
    let parameters = [0.125_f32, 0.5, 0.0, 0.25, 0.0, 0.5].map(f32::to_bits);
    let red = |filter, max_anisotropy| {
        let sampler = Sampler { filter, max_anisotropy, ..Sampler::default() };
        f32::from_bits(sample(SamplerOp::SampleD, ImageKind::Plane, sampler, 0, &parameters))
    };
    // Each probe takes a third of a neighbour, which on the left is the row's last texel.
    assert!((red(Filter::Linear, 16) - (10.0 + (3.0 + 1.0) / 6.0)).abs() < 1e-5);
    assert_eq!([red(Filter::Linear, 1), red(Filter::Nearest, 16)], [18.25, 18.0]);
}

#[test]
fn fetches_offsets_and_sizes() {
    let ask = |op, controls, parameters: &[u32]| {
        sample(op, ImageKind::Plane, Sampler::default(), controls, parameters)
    };
    assert_eq!(ask(SamplerOp::LdLz, 0, &[2, 1]), 16f32.to_bits());
    assert_eq!(ask(SamplerOp::Ld, 0, &[1, 0, 1]), 19f32.to_bits());
    assert_eq!(ask(SamplerOp::LdLz, 0, &[4, 0]), 0);
    // One to the left and one down.
    assert_eq!(ask(SamplerOp::LdLz, 0xF10, &[2, 0]), 15f32.to_bits());
    assert_eq!(ask(SamplerOp::SampleLz, 0xF10, &[0, 0]), 17f32.to_bits());
    // Leaving out channels moves the next one first.
    assert_eq!(
        [0, 0x1000, 0x7000].map(|left_out| ask(SamplerOp::ResInfo, left_out, &[1])),
        [2, 1, 2]
    );
}

#[test]
fn storage_images_convert_and_ignore_what_is_outside() {
    for target in Target::ALL {
        let color = [0.5f32, 2.0, -1.0, 0.2].map(f32::to_bits);
        let mut rig = Rig::new(
            target,
            0,
            &[LANE_NUMBERS, &[0], &color[..1], &color[1..2], &color[2..3], &color[3..]],
        );
        let address = rig.gpu.allocate(8, 4).unwrap();
        let image = rig
            .gpu
            .add_surface(Surface::Image(Image::plane(address, Format::Rgba8Unorm, 2, 1)))
            .unwrap();
        let access = |store, operands| match (target, Shape::Channels(Channels::ALL)) {
            (Target::XeHpg, _) => send(
                Unit::Dc1,
                Message::Image { store, channels: Channels::ALL, upper_lanes: false },
                operands,
            ),
            (_, shape) => {
                let op = if store { LscOp::Store(shape) } else { LscOp::Load(shape) };
                send(Unit::Tgm, lsc(op, AddressType::Bindless), operands)
            }
        };
        let store = access(true, [NONE, (2, 2), (4, 4)]).bindless();
        let load = access(false, [(10, 4), (2, 2), NONE]).bindless();
        let red = (128f32 / 255.0).to_bits();
        assert_eq!(
            rig.r10_after(&[set(Reg::Address, image), store, load]).unwrap()[..3],
            [red, red, 0]
        );
        // With x in one source and y in the other, only lane 0 lies inside.
        let split = access(false, [(10, 4), (3, 1), (2, 1)]).bindless();
        assert_eq!(rig.r10_after(&[set(Reg::Address, image), split]).unwrap()[..2], [red, 0]);
        assert_eq!(rig.gpu.read(address, 8).unwrap(), [128, 255, 0, 51].repeat(2));
    }
}

#[test]
fn xe_hpg_is_not_asked_for_the_size_of_a_missing_level() {
    let width = |target, level| {
        let (mut rig, image) = rig(target, ImageKind::Plane, [4, 2, 1], 2, &[&[level]]);
        let message =
            Message::Sample { op: SamplerOp::ResInfo, double_width: false, header: false };
        let send = send(Unit::Sampler, message, [(10, 4), (2, 1), NONE]).bindless();
        rig.r10_after(&[set(Reg::Address, image), send]).map(|lanes| lanes[0])
    };
    assert_eq!([width(Target::XeHpg, 1), width(Target::Xe2, 2)], [Ok(2), Ok(0)]);
    assert_faults(width(Target::XeHpg, 2), FaultKind::IllegalInstruction, "Wa_1809626530");
}

#[test]
fn ray_tracing_shaders_on_xe2_do_not_cache_images() {
    let outcome = |cache| {
        let (mut rig, image) = rig(Target::Xe2, ImageKind::Plane, [4, 2, 1], 1, &[]);
        rig.dispatch.stack_ids = true;
        let message = lsc(LscOp::Load(Shape::Channels(Channels::ALL)), AddressType::Bindless);
        let load = send(Unit::Tgm, message, [(10, 4), (2, 2), NONE]).cached(cache).bindless();
        rig.run(&patiently(&[set(Reg::Address, image), load]))
    };
    assert_faults(outcome(CacheControl::DEFAULT), FaultKind::IllegalInstruction, "HSD 18038444588");
    // The program gets as far as its end, without having released its stack IDs.
    assert_faults(outcome(CacheControl::L3_ONLY), FaultKind::StackIdLeaked, "stack ID");
}

#[test]
fn a_message_that_does_not_suit_its_image_faults() {
    let ask = |op, kind, channels| {
        let (mut rig, image) =
            rig(Target::Xe2, kind, [2, 2, 6], 1, &[&[0, 0, 0, 32, 0, 0, 0, 0], &[0]]);
        rig.gpu.set_sampler(32, Sampler::default()).unwrap();
        let message = Message::Sample { op, double_width: false, header: true };
        let send = send(Unit::Sampler, message, [(10, channels), (2, 1), (3, 1)]);
        rig.r10_after(&[set(Reg::Address, image), send.bindless()])
    };
    let (multisampled, illegal) =
        (ImageKind::Multisampled { samples: 2 }, FaultKind::IllegalInstruction);
    assert_faults(ask(SamplerOp::Ld2dmsW, multisampled, 4), illegal, "what `ld_mcs` gives");
    assert_faults(ask(SamplerOp::LdLz, multisampled, 4), FaultKind::Usage, "no LdLz");
    assert_faults(ask(SamplerOp::Gather4, ImageKind::Volume, 4), FaultKind::Usage, "no Gather4");
    assert_faults(ask(SamplerOp::Gather4, ImageKind::Layers, 2), illegal, "all four");
    assert_faults(ask(SamplerOp::SampleD, ImageKind::Cube, 4), illegal, "third axis");
    assert_faults(ask(SamplerOp::SampleCLz, ImageKind::Layers, 1), FaultKind::Usage, "`compare`");
}
