//! Commands that bind. The layer keeps the compute and ray-tracing state, and the driver the rest.

use ash::vk::{PipelineBindPoint as Point, ShaderStageFlags as Stages};

use super::capabilities::RAY_STAGES;
use super::descriptors::{read_template, read_write};
use super::*;
use crate::commands::{BindPoint, BoundSet};
use crate::descriptors::{Descriptor, DescriptorSet, Write};
use crate::objects::find as object;

impl Layer {
    fn bind(
        &self,
        buffer: vk::CommandBuffer,
        point: Point,
        change: impl FnOnce(&mut BindPoint),
    ) -> Result<()> {
        self.record(buffer, |it| {
            change(if point == Point::COMPUTE { &mut it.compute } else { &mut it.rays });
            Ok(())
        })
    }

    unsafe fn push_descriptors(
        &self,
        buffer: vk::CommandBuffer,
        point: Point,
        layout: vk::PipelineLayout,
        set: u32,
        writes: Vec<Write>,
    ) -> Result<()> {
        if point == Point::GRAPHICS {
            return self.set_state(buffer, move |layer, segment| {
                writes
                    .iter()
                    .for_each(|write| layer.push_for_graphics(segment, layout, set, write));
            });
        }
        let layout = object(&self.objects().layouts, layout)?.sets[set as usize].clone();
        self.bind(buffer, point, |state| {
            let mut contents = DescriptorSet::new(layout);
            if let Some(BoundSet::Pushed(earlier)) = state.sets.remove(&set) {
                contents.elements.extend(earlier.elements);
            }
            writes.iter().for_each(|write| contents.write(write));
            state.sets.insert(set, BoundSet::Pushed(contents));
        })
    }

    unsafe fn push_for_graphics(
        &self,
        segment: vk::CommandBuffer,
        layout: vk::PipelineLayout,
        set: u32,
        write: &Write,
    ) {
        let (mut buffers, mut images, mut views, mut structures) = (vec![], vec![], vec![], vec![]);
        for &descriptor in &write.descriptors {
            match descriptor {
                Descriptor::Buffer(it) => buffers.push(vk::DescriptorBufferInfo {
                    buffer: it.buffer,
                    offset: it.offset,
                    range: it.size,
                }),
                Descriptor::Image(_, it) => images.push(it),
                Descriptor::TexelBuffer(it) => views.push(it),
                Descriptor::Structure(it) => structures.push(it),
                Descriptor::Byte(_) => unreachable!("an inline uniform block cannot be pushed"),
            }
        }
        let mut chained = vk::WriteDescriptorSetAccelerationStructureKHR::default()
            .acceleration_structures(&structures);
        let info = vk::WriteDescriptorSet::default()
            .buffer_info(&buffers)
            .image_info(&images)
            .texel_buffer_view(&views);
        let info = if structures.is_empty() { info } else { info.push_next(&mut chained) };
        let info = info
            .dst_binding(write.binding)
            .dst_array_element(write.first)
            .descriptor_type(write.ty);
        let info = info.descriptor_count(write.descriptors.len() as u32);
        (self.next_push.cmd_push_descriptor_set_khr)(
            segment,
            Point::GRAPHICS,
            layout,
            set,
            1,
            &info,
        );
    }
}

hooks! {
    fn vkCmdBindPipeline(
        layer,
        buffer: vk::CommandBuffer,
        point: Point,
        pipeline: vk::Pipeline,
    ) -> () {
        if point == Point::GRAPHICS {
            return layer.set_state(buffer, move |layer, it| {
                layer.next.cmd_bind_pipeline(it, point, pipeline)
            });
        }
        let pipeline = object(&layer.objects().pipelines, pipeline)?.clone();
        layer.bind(buffer, point, |state| state.pipeline = Some(pipeline))
    }

    fn vkCmdBindDescriptorSets(
        layer,
        buffer: vk::CommandBuffer,
        point: Point,
        layout: vk::PipelineLayout,
        first: u32,
        count: u32,
        sets: *const vk::DescriptorSet,
        offset_count: u32,
        offsets: *const u32,
    ) -> () {
        let (sets, offsets) = (array(sets, count).to_vec(), array(offsets, offset_count).to_vec());
        if point == Point::GRAPHICS {
            return layer.set_state(buffer, move |layer, it| {
                layer.next.cmd_bind_descriptor_sets(it, point, layout, first, &sets, &offsets)
            });
        }
        let (layout, mut offsets) =
            (object(&layer.objects().layouts, layout)?.clone(), offsets.into_iter());
        let bound = (first..).zip(sets).map(|(number, set)| {
            let dynamic = layout.sets[number as usize].dynamic_elements().zip(&mut offsets);
            (number, BoundSet::Allocated(set, dynamic.collect()))
        });
        layer.bind(buffer, point, |state| state.sets.extend(bound))
    }

    fn vkCmdPushDescriptorSet(
        layer,
        buffer: vk::CommandBuffer,
        point: Point,
        layout: vk::PipelineLayout,
        set: u32,
        count: u32,
        writes: *const vk::WriteDescriptorSet,
    ) -> () {
        let writes = array(writes, count).iter().map(|it| read_write(it)).collect::<Result<_>>()?;
        layer.push_descriptors(buffer, point, layout, set, writes)
    }

    fn vkCmdPushDescriptorSetWithTemplate(
        layer,
        buffer: vk::CommandBuffer,
        template: vk::DescriptorUpdateTemplate,
        layout: vk::PipelineLayout,
        set: u32,
        data: *const c_void,
    ) -> () {
        let template = object(&layer.objects().templates, template)?.clone();
        layer.push_descriptors(
            buffer,
            template.bind_point,
            layout,
            set,
            read_template(&template, data),
        )
    }

    fn vkCmdPushConstants(
        layer,
        buffer: vk::CommandBuffer,
        layout: vk::PipelineLayout,
        stages: Stages,
        offset: u32,
        size: u32,
        values: *const c_void,
    ) -> () {
        let (values, range) =
            (bytes(values, size as usize).to_vec(), offset as usize..(offset + size) as usize);
        for (point, _) in [(Point::COMPUTE, Stages::COMPUTE), (Point::RAY_TRACING_KHR, RAY_STAGES)]
            .into_iter()
            .filter(|it| stages.intersects(it.1))
        {
            layer.bind(buffer, point, |BindPoint { push_constants, .. }| {
                push_constants.resize(push_constants.len().max(range.end), 0);
                push_constants[range.clone()].copy_from_slice(&values);
            })?;
        }
        if !stages.intersects(Stages::ALL_GRAPHICS) {
            return Ok(());
        }
        layer.set_state(buffer, move |layer, it| {
            layer.next.cmd_push_constants(it, layout, stages, offset, &values)
        })
    }

    fn vkCmdBindVertexBuffers(
        layer,
        buffer: vk::CommandBuffer,
        first: u32,
        count: u32,
        buffers: *const vk::Buffer,
        offsets: *const u64,
    ) -> () {
        let (buffers, offsets) = (array(buffers, count).to_vec(), array(offsets, count).to_vec());
        layer.set_state(buffer, move |layer, it| {
            layer.next.cmd_bind_vertex_buffers(it, first, &buffers, &offsets)
        })
    }

    fn vkCmdBindVertexBuffers2(
        layer,
        buffer: vk::CommandBuffer,
        first: u32,
        count: u32,
        buffers: *const vk::Buffer,
        offsets: *const u64,
        sizes: *const u64,
        strides: *const u64,
    ) -> () {
        let (buffers, offsets) = (array(buffers, count).to_vec(), array(offsets, count).to_vec());
        let [sizes, strides] =
            [sizes, strides].map(|it| (!it.is_null()).then(|| array(it, count).to_vec()));
        layer.set_state(buffer, move |layer, it| {
            layer.next.cmd_bind_vertex_buffers2(
                it,
                first,
                &buffers,
                &offsets,
                sizes.as_deref(),
                strides.as_deref(),
            );
        })
    }

    fn vkCmdSetViewport(
        layer,
        buffer: vk::CommandBuffer,
        first: u32,
        count: u32,
        viewports: *const vk::Viewport,
    ) -> () {
        let viewports = array(viewports, count).to_vec();
        layer.set_state(buffer, move |layer, it| layer.next.cmd_set_viewport(it, first, &viewports))
    }

    fn vkCmdSetViewportWithCount(
        layer,
        buffer: vk::CommandBuffer,
        count: u32,
        viewports: *const vk::Viewport,
    ) -> () {
        let viewports = array(viewports, count).to_vec();
        layer.set_state(buffer, move |layer, it| {
            layer.next.cmd_set_viewport_with_count(it, &viewports)
        })
    }

    fn vkCmdSetScissor(
        layer,
        buffer: vk::CommandBuffer,
        first: u32,
        count: u32,
        scissors: *const vk::Rect2D,
    ) -> () {
        let scissors = array(scissors, count).to_vec();
        layer.set_state(buffer, move |layer, it| layer.next.cmd_set_scissor(it, first, &scissors))
    }

    fn vkCmdSetScissorWithCount(
        layer,
        buffer: vk::CommandBuffer,
        count: u32,
        scissors: *const vk::Rect2D,
    ) -> () {
        let scissors = array(scissors, count).to_vec();
        layer.set_state(buffer, move |layer, it| {
            layer.next.cmd_set_scissor_with_count(it, &scissors)
        })
    }

    fn vkCmdSetBlendConstants(layer, buffer: vk::CommandBuffer, constants: &[f32; 4]) -> () {
        let constants = *constants;
        layer.set_state(buffer, move |layer, it| layer.next.cmd_set_blend_constants(it, &constants))
    }
}
