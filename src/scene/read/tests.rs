use std::path::Path;

use crate::Target;
use crate::scene::*;
use crate::sim::{Options, Simulator};

const START: &str = "launch = [4, 2]\nraygen.shader = 'a.spv'\n";

fn parse(rest: &str) -> Result<Scene, SceneError> {
    Scene::parse(&format!("{START}{rest}"), "folder/scene.toml")
}

#[test]
fn data_is_packed_without_padding() {
    let scene = parse(
        "buffer.b.size = 4
         set.0.3.storage_buffer = 'b'
         push_constants = [
           { u8 = [[1], [2, 0x03]] }, { i16 = -2 }, { f16 = 1 }, { zeros = 1 }, { f32 = -2.0 },
           { u64 = 0xffff_ffff_ffff_fffe }, { address = ['b', 'b'], offset = 48 },
         ]",
    )
    .unwrap();
    let resources =
        scene.upload(&mut Simulator::new(Target::Xe2, Options::default()), Leaves::Paired).unwrap();
    let bound: Vec<_> = resources.bound(&scene.bindings[&(0, 3)]).collect();
    let [Resource::Buffer { address, size: 4 }] = bound[..] else { panic!("{bound:?}") };
    let mut expected = vec![1, 2, 3, 0xFE, 0xFF, 0, 0x3C, 0, 0, 0, 0, 0xC0];
    expected
        .extend([u64::MAX - 1, address + 48, address + 48].map(u64::to_le_bytes).as_flattened());
    assert_eq!(resources.bytes(&scene.push_constants), expected);
}

#[test]
fn buffers_and_images_lie_where_the_scene_puts_them() {
    let scene = parse(
        "partially_bound = true
         set.0.0.storage_buffer = ['low', '', 'tail']
         set.0.1.combined_image_sampler = ['t', { texture = 'row', sampler = 's' }]
         set.0.2.sampler = ['s', 't', '']
         buffer.high = { address = 0x7f00_0000_0010, data.u8 = [1, 2, 3, 4] }
         buffer.low = { address = 0x7f00_0000_0000, size = 16 }
         buffer.tail = { part_of = 'high', offset = 1, size = 3 }
         texture.t = { format = 'r8', size = [2, 2], data.u8 = [5, 6, 7, 8] }
         texture.row = { format = 'rg8', size = 1, part_of = 't', offset = 2 }
         sampler.s = { min_filter = 'linear', lod_bias = -0.5, max_lod = 3, max_anisotropy = 4 }",
    )
    .unwrap();
    let gpu = &mut Simulator::new(Target::Xe2, Options::default());
    let resources = scene.upload(gpu, Leaves::Paired).unwrap();
    let bound = |number| Vec::from_iter(resources.bound(&scene.bindings[&(0, number)]));
    let buffers = [(0x7f00_0000_0000, 16), (0, 0), (0x7f00_0000_0011, 3)];
    assert_eq!(bound(0), buffers.map(|(address, size)| Resource::Buffer { address, size }));
    assert_eq!(gpu.read(0x7f00_0000_000f, 3).unwrap(), [0, 1, 2]);

    let Resource::Image { image, sampler } = bound(1)[1] else { panic!() };
    assert_eq!(gpu.read(image.address, 2).unwrap(), [7, 8]);
    let levels = [sampler.lod_bias, sampler.max_lod].map(|it| it.levels());
    assert_eq!((levels, sampler.anisotropy()), ([-0.5, 3.0], 4));
    assert_eq!(bound(2)[0], Resource::Image { image: crate::device::Image::NULL, sampler });
    assert_eq!([0, 1, 2].map(|it| scene.bindings[&(0, 2)].is_null(it)), [false, false, true]);
}

#[test]
fn a_structure_in_a_buffer_needs_its_room_and_is_no_part_of_an_output() {
    let upload = |size: u32| {
        let scene = parse(&format!(
            "blas.t.vertices = [0,0,0, 1,0,0, 0,1,0]
             tlas.w.blas = 't'
             buffer.b = {{ data = [{{ zeros = 320 }}, {{ u32 = 9 }}], structures = {{ tlas = 'w', offset = 64, size = {size} }} }}
             [output.b]"
        ))
        .unwrap();
        let mut gpu = Simulator::new(Target::Xe2, Options::default());
        let resources = scene.upload(&mut gpu, Leaves::Paired)?;
        let (room, structure) = resources.embedded_structures().next().unwrap();
        assert_eq!(gpu.read(room.start, 192)?, gpu.read(structure.root(), 192)?);
        resources.read(&gpu, &scene.outputs[0])
    };
    assert_eq!(upload(256).unwrap(), [&[0; 320][..], &[9, 0, 0, 0]].concat());
    assert!(upload(128).unwrap_err().message().contains("in `b` needs 192 bytes"));
}

#[test]
fn instances_in_a_file_name_their_bottom_levels_by_index() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(folder.path().join("i.bin"), bytes).unwrap();
        let text = format!(
            "{START}blas = {{ a.aabbs = [0,0,0,1,1,1], b.aabbs = [0,0,0,2,2,2] }}
             tlas.w = [{{ blas = 'a' }}, {{ file = 'i.bin', blas = ['b', 'a'] }}]"
        );
        Scene::parse(&text, folder.path().join("scene.toml")).map(|it| it.top_levels.concat())
    };
    let mut instance = crate::bvh::Instance::new(0_u64).with_sbt_offset(0x12_3456);
    (instance.mask, instance.custom_index, instance.transform[1][3]) = (9, 0xAB_CDEF, 2.5);
    instance.flags = crate::bvh::InstanceFlags::FLIP_FACING;
    assert_eq!(read(&instance.to_vulkan()).unwrap()[1..], [instance.with_structure(1)]);
    let stray = read(&instance.with_structure(2).to_vulkan()).unwrap_err();
    assert!(stray.message().contains("instance 0 refers to its item 2"), "{stray}");
    assert!(read(&[0; 65]).unwrap_err().message().contains("has 65 bytes"));
}

#[test]
fn equal_shaders_are_listed_once() {
    let scene = parse(
        "miss = [{}, { shader = 'm.clif' }]
         [[hit]]
         closest_hit = 'h.spv'
         [[hit]]
         closest_hit = { path = 'h.spv', entry = 'main' }
         any_hit = { path = 'h.spv', constants = { 0.u16 = 4, 2 = true } }",
    )
    .unwrap();
    let shaders: Vec<_> = scene.tables().concat().iter().map(Record::shaders).collect();
    let [a, b, c, d] = [0, 1, 2, 3].map(Some);
    assert_eq!(
        shaders,
        [
            [a, None, None, None],
            [None; 4],
            [b, None, None, None],
            [None, c, None, None],
            [None, c, d, None]
        ]
    );
    assert_eq!(scene.shaders[3].path, Path::new("folder/h.spv"));
    assert_eq!(scene.shaders[3].constants, [(0, vec![4, 0]), (2, vec![1, 0, 0, 0])].into());
}

#[test]
fn a_compute_scene_has_one_shader_and_no_tables() {
    let parse = |text: &str| Scene::parse(&format!("launch = [5, 4]\n{text}"), "s.toml");
    let scene = parse("compute.shader = { path = 'a.spv', entry = 'cull' }").unwrap();
    let shader = &scene.shaders[scene.compute.unwrap()];
    assert_eq!((shader.stage, &*shader.entry), (Stage::Compute, "cull"));
    assert!(scene.tables().concat().is_empty());

    // The mistake is on the last line of each.
    for (text, message) in [
        ("[compute]", "`compute` needs `shader`"),
        ("[compute]\nshader = 'a.spv'\ndata.u32 = 1", "unknown key `data`"),
        ("compute.shader = 'a.spv'\ncompute.subgroup_size = 12", "8, 16 or 32"),
        ("compute.shader = 'a.spv'\nraygen.shader = 'b.spv'", "cannot have `raygen`"),
        ("compute.shader = 'a.spv'\n[[miss]]", "cannot have `miss`"),
        ("compute.shader = 'a.spv'\nmax_recursion_depth = 1", "cannot have `max_recursion_depth`"),
    ] {
        let error = parse(text).expect_err(text);
        assert!(error.message().contains(message), "{text}\n{error}");
        assert_eq!(error.line(), Some(1 + text.lines().count()), "{text}\n{error}");
    }
    assert!(parse("").unwrap_err().help().unwrap().contains("`[raygen]` or `[compute]`"));
}

#[test]
fn how_a_file_was_saved_does_not_matter() {
    let path = "tests/scenes/textures/scene.toml";
    let text = std::fs::read_to_string(path).unwrap();
    let saved = format!("\u{feff}# café\n{}", text.trim_end())
        .replace("\n\n", "\r")
        .replace('\n', "\r\n")
        .replace(" = ", "\t= ");
    let [clean, mut other] = [text, saved].map(|text| Scene::parse(&text, path).unwrap());
    other.shader_spans.clone_from(&clean.shader_spans);
    let [clean, other] = [clean, other].map(|scene| format!("{scene:?}"));
    assert_eq!(clean, other);
}

#[test]
fn mistakes_name_their_line() {
    let triangle = "[[blas.t]]\nvertices = [0,0,0, 1,0,0, 0,1,0]";
    let instance = format!("{triangle}\n[[tlas.w]]\nblas = 't'");
    // The mistake is on the last line of each.
    for (text, message) in [
        ("lunch = 1", "unknown key `lunch`"),
        ("max_recursion_depth = 32", "an integer from 0 to 31"),
        ("max_callable_depth = 256", "an integer from 0 to 255"),
        ("push_constants = = 1", "extra `=`"),
        ("push_constants.zeros = 257", "at most 256 bytes, not 257"),
        ("push_constants.u8 = [1,\n256]", "numbers that fit `u8`"),
        ("push_constants.u32 = 1.5", "numbers that fit `u32`"),
        ("push_constants.f16 = 1e6", "numbers that fit `f16`"),
        ("push_constants = { u8 = 1, u16 = 1 }", "a table with one of"),
        ("push_constants.address = 'x'", "no buffer is named `x`"),
        ("push_constants.file = 'absent'", "cannot read"),
        ("[[callable]]", "`callable` needs `shader`"),
        ("[[miss]]\nshader = 'sky.glsl'", "a `.spv`, `.wgsl` or `.clif` file"),
        ("[[hit]]\nany_hit = { path = 'a.spv', constants.0 = 4 }", "a typed number"),
        ("[set.8]", "not a number from 0 to 7"),
        ("buffer.b.size = 4\nset.0.0.storage_image = 'b'", "no image is named `b`"),
        ("[buffer.'../x']", "not a name"),
        ("[buffer.b]", "needs `data` or `size`"),
        ("[buffer.b]\ndata.u32 = 1\nsize = 2", "an integer from 4 to"),
        ("buffer.a.size = 2_000_000_000\nbuffer.b.size = 200_000_000", "more than 2048 MiB"),
        ("max_memory_mib = 1\nbuffer.b.size = 2_000_000", "more than 1 MiB"),
        ("max_memory_mib = 9000\nbuffer.b.size = 5_000_000_000", "to 4293918720"),
        ("buffer.b.size = 4\nimage.b.format = 'rgba8'", "also names a buffer"),
        ("[image.i]\nformat = 'bgra'", "one of `rgba8`, `rgba8_srgb`"),
        ("[image.i]\nformat = 'bc7'", "only a texture can be `bc7`"),
        ("image.i = { format = 'r8', cube = true }", "square"),
        ("image.i = { format = 'r8', size = [2, 2, 2], layers = 2 }", "without `layers`"),
        ("image.i = { format = 'r8', png = 'none.png' }", "cannot read `folder/none.png`"),
        ("image.i = { format = 'r8', size = [16384, 16384, 16384] }", "more than 2048 MiB"),
        ("texture.t = { format = 'r8', size = 4, levels = 4, data.u8 = 0 }", "from 1 to 3"),
        ("texture.t = { format = 'bc1', size = [5, 4], levels = 2, data.u8 = 0 }", "24 bytes"),
        ("texture.t = { format = 'r8u', size = 1, data.u8 = 0, filter = 'linear' }", "integers"),
        ("set.0.0.storage_texel_buffer = 'b'\nbuffer.b.size = 4", "needs `format`"),
        ("[image.i]\nformat = 'rgba8'\ndata.u32 = 1", "32 bytes, not 4"),
        ("[texture.t]", "needs `size`"),
        ("buffer.b = { size = 4, offset = 4 }", "go with `part_of`"),
        ("buffer.b = { size = 4, part_of = 'b' }", "not another part"),
        (
            "buffer.a.size = 8\nbuffer.b = { size = 8, part_of = 'a', offset = 1 }",
            "9 bytes or more",
        ),
        ("buffer.a.size = 8\nbuffer.b = { part_of = 'a', data.u8 = 1 }", "`data` must be left out"),
        (
            "buffer.a = { size = 9, address = 8 }\nbuffer.b = { size = 1, address = 16 }",
            "clear of `a`",
        ),
        ("buffer.b = { size = 4, address = 0 }", "an integer from 1 to"),
        (
            "buffer.b = { size = 4, structures = { tlas = 'w', offset = 0, size = 5 } }",
            "from 1 to 4",
        ),
        ("image.a.format = 'r8'\nimage.b = { format = 'rg8', part_of = 'a' }", "16 bytes or more"),
        ("sampler.s = { min_lod = 2, max_lod = 1 }", "a number from 2 to 14"),
        ("sampler.s.lod_bias = nan", "a number from -16 to 16"),
        ("sampler.s.max_anisotropy = 17", "an integer from 1 to 16"),
        ("sampler.s = {}\nset.0.0.sampler = 'z'", "no sampler is named `z`"),
        ("set.0.0.storage_buffer = ''", "`partially_bound = true`"),
        ("miss = [{}, { repeats = true }]", "a table of one record"),
        ("[output.o]", "no buffer or image is named `o`"),
        ("buffer.b.size = 6\n[output.b]", "whole number of 4-byte elements"),
        ("buffer.b.size = 4\n[output.b]\nelement = 'f32[0]'", "types such as"),
        ("buffer.b.size = 4\n[output.b]\ntolerance.outliers = 1", "a share below 1"),
        ("[[blas.t]]\nvertices = [0, 0, 0]", "three for each triangle"),
        ("buffer.b.size = 360_000_000\n[[blas.t]]\nvertices = 'b'", "more than 2048 MiB"),
        (&format!("{triangle}\nindices = [0, 1, 3]"), "below 3"),
        (&format!("{triangle}\nstride = 16"), "only a buffer"),
        (
            &format!("blas.t = [{{ aabbs = [0,0,0,1,1,1] }},\n{{ vertices = {:?} }}]", [0; 9]),
            "all triangles",
        ),
        (&format!("{instance}\nflags = ['opaque']"), "one of `cull_disable`"),
        (&format!("{instance}\ntransform = {:?}", [1; 12]), "invertible"),
    ] {
        let error = parse(text).expect_err(text);
        assert!(error.message().contains(message), "{text}\n{error}");
        assert_eq!(error.line(), Some(2 + text.lines().count()), "{text}\n{error}");
    }
    let error = Scene::parse("launch = [65536, 65536]\nraygen = {}", "s.toml").unwrap_err();
    assert_eq!(error.to_string(), "s.toml:1: `launch` must be at most 2^30 invocations");
}

#[test]
fn mistakes_say_what_to_do() {
    for (text, help) in [
        ("lunch = 1", "the keys here are `launch`, "),
        ("[[miss]]\nmax_recursion_depth = 2", "at the top of the file"),
        ("buffer.b.size = 4\npush_constants.address = 'x'", "the scene has `b`"),
        ("miss.shader = 'sky.rmiss'", "glslc"),
    ] {
        assert!(parse(text).unwrap_err().help().unwrap().contains(help), "{text}");
    }
    let empty = Scene::parse("# Nothing yet.", "s.toml").unwrap_err();
    assert_eq!(empty.to_string(), "s.toml: the scene has no `launch`");
}

#[test]
fn text_that_would_take_too_much_memory_is_refused() {
    let buffers: String = (0..66_000).map(|name| format!("{name}.size=1\n")).collect();
    for (text, message) in [
        (format!("x = [{}]", "{a.a.a.a=1},".repeat(70_000)), "262144 keys"),
        (format!("max_memory_mib = 256\n[buffer]\n{buffers}"), "more than 256 MiB"),
        (" ".repeat(4 << 20), "more than 4 MiB"),
        (format!("x = {}", "[".repeat(100_000)), "recursion depth"),
    ] {
        assert!(parse(&text).unwrap_err().message().contains(message), "{message}");
    }
    parse(&format!("buffer.b.data.f32 = [{}]", "0.5,".repeat(270_000))).unwrap();
}
