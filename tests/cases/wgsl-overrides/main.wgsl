enable f16;

@id(0) override width: u32;
@id(1) override step: i32 = 1;
@id(2) override scale: f32 = 1.0;
@id(3) override is_on: bool = false;
@id(4) override half: f16 = 0.0h;
@id(5) override unset: f32 = 1000.0;

@group(0) @binding(0) var<storage, read_write> result: array<f32>;

@compute @workgroup_size(width)
fn main(@builtin(local_invocation_index) i: u32) {
    result[i] = f32(i32(i) * step) * scale + select(0.0, unset, is_on) + f32(half);
}
