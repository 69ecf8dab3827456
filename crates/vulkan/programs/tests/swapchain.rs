//! What a launch stores to a swapchain's image is presented. Mesa's screenshot layer, below ours, saves
//! what the driver shows. It is set up through the environment, so this test has a process of its own.

#![allow(unsafe_op_in_unsafe_fn)]

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use ash::vk::{self, ImageLayout as Layout, ImageUsageFlags as Usage};
use ash::{ext, khr};
use xelift_vulkan_programs::{Gpu, begin, layout_change};

const FORMAT: vk::Format = vk::Format::B8G8R8A8_UNORM;
const SHADER: &str = "layout(binding = 0) uniform writeonly image2D shown;
    void main() { imageStore(shown, ivec2(gl_WorkGroupID), vec4(1, 0.2, 0, 1)); }";

/// Presents 5 × 3 pixels on a new swapchain, after `draw` has recorded what fills them.
unsafe fn present(gpu: &mut Gpu, usage: Usage, draw: impl FnOnce(&Gpu, vk::Image)) {
    let surfaces = ext::headless_surface::Instance::new(&gpu.entry, &gpu.instance);
    let surface = surfaces.create_headless_surface(&Default::default(), None).unwrap();
    let support = khr::surface::Instance::new(&gpu.entry, &gpu.instance);
    assert_eq!(support.get_physical_device_surface_support(gpu.physical, 1, surface), Ok(true));
    let limits = support.get_physical_device_surface_capabilities(gpu.physical, surface).unwrap();
    let info = vk::SwapchainCreateInfoKHR::default()
        .surface(surface)
        .min_image_count(limits.min_image_count)
        .image_format(FORMAT)
        .image_extent(vk::Extent2D { width: 5, height: 3 })
        .image_array_layers(1)
        .image_usage(usage)
        .pre_transform(vk::SurfaceTransformFlagsKHR::IDENTITY)
        .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
        .present_mode(vk::PresentModeKHR::FIFO);
    let swapchains = khr::swapchain::Device::new(&gpu.instance, &gpu.device);
    let swapchain = [swapchains.create_swapchain(&info, None).unwrap()];
    let [acquired, drawn] =
        [(); 2].map(|()| [gpu.device.create_semaphore(&Default::default(), None).unwrap()]);
    let next =
        swapchains.acquire_next_image(swapchain[0], u64::MAX, acquired[0], vk::Fence::null());
    let index = [next.unwrap().0];
    let image = swapchains.get_swapchain_images(swapchain[0]).unwrap()[index[0] as usize];

    gpu.commands = begin(&gpu.device, 0);
    gpu.image_barrier(layout_change(image, Layout::UNDEFINED, Layout::GENERAL));
    draw(gpu, image);
    gpu.image_barrier(layout_change(image, Layout::GENERAL, Layout::PRESENT_SRC_KHR));
    gpu.device.end_command_buffer(gpu.commands).unwrap();
    let buffers = [gpu.commands];
    let info = vk::SubmitInfo::default()
        .wait_semaphores(&acquired)
        .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
        .command_buffers(&buffers)
        .signal_semaphores(&drawn);
    gpu.device.queue_submit(gpu.queue, &[info], vk::Fence::null()).unwrap();
    let info = vk::PresentInfoKHR::default().swapchains(&swapchain).image_indices(&index);
    swapchains.queue_present(gpu.queue, &info.wait_semaphores(&drawn)).unwrap();
    gpu.device.device_wait_idle().unwrap();
    swapchains.destroy_swapchain(swapchain[0], None);
}

fn whole(image: vk::Image) -> vk::ImageSubresourceRange {
    layout_change(image, Layout::GENERAL, Layout::GENERAL).subresource_range
}

unsafe fn store(gpu: &Gpu, image: vk::Image) {
    let view = vk::ImageViewCreateInfo::default().image(image).subresource_range(whole(image));
    gpu.bind_for_image(SHADER, vk::DescriptorType::STORAGE_IMAGE, view.format(FORMAT));
    gpu.device.cmd_dispatch(gpu.commands, 5, 3, 1);
}

/// Waits for the screenshot layer's own thread to write a whole PNG file.
fn screenshot(folder: &Path, frame: u32) -> Vec<u8> {
    let start = Instant::now();
    loop {
        let bytes = fs::read(folder.join(format!("{frame}.png"))).unwrap_or_default();
        if bytes.ends_with(b"IEND\xAE\x42\x60\x82") {
            return bytes;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "frame {frame} was not saved");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_launch_draws_the_frame_that_is_presented() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    unsafe {
        let layers = env::var("VK_INSTANCE_LAYERS").unwrap();
        env::set_var("VK_INSTANCE_LAYERS", layers + ":VK_LAYER_MESA_screenshot");
        env::set_current_dir(&folder).unwrap();
        env::set_var("VK_LAYER_MESA_SCREENSHOT_CONFIG", "frames=all,output_dir=./");
        let mut gpu = Gpu::new(Default::default()).unwrap();
        present(&mut gpu, Usage::STORAGE, |gpu, image| store(gpu, image));
        for green in [0.2, 0.4] {
            present(&mut gpu, Usage::TRANSFER_DST, |gpu, image| {
                let color = vk::ClearColorValue { float32: [1.0, green, 0.0, 1.0] };
                gpu.device.cmd_clear_color_image(
                    gpu.commands,
                    image,
                    Layout::GENERAL,
                    &color,
                    &[whole(image)],
                );
            });
        }
    }
    let [stored, same, greener] = [0, 1, 2].map(|frame| screenshot(&folder, frame));
    assert_eq!(stored, same);
    assert_ne!(stored, greener);
}
