//! Layouts, descriptor sets and their updates. The driver gets them all too, for graphics.

use ash::vk::DescriptorType as Type;

use super::*;
use crate::descriptors::{
    Binding, Descriptor, DescriptorSet, PipelineLayout, SetLayout, Template, Write,
};
use crate::objects::{BufferRange, find as object};

/// Reads `count` of the structures or handles that describe descriptors of this type.
unsafe fn read(
    ty: Type,
    first: *const c_void,
    count: u32,
    stride: Option<usize>,
) -> Vec<Descriptor> {
    unsafe fn each<T>(
        first: *const c_void,
        count: u32,
        stride: Option<usize>,
        wrap: impl Fn(T) -> Descriptor,
    ) -> Vec<Descriptor> {
        let item = |index| {
            first.byte_add(index * stride.unwrap_or(size_of::<T>())).cast::<T>().read_unaligned()
        };
        (0..count as usize).map(item).map(wrap).collect()
    }
    match ty {
        Type::INLINE_UNIFORM_BLOCK => each(first, count, None, Descriptor::Byte),
        Type::ACCELERATION_STRUCTURE_KHR => each(first, count, stride, Descriptor::Structure),
        Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER => {
            each(first, count, stride, Descriptor::TexelBuffer)
        }
        _ if is_buffer(ty) => {
            each(first, count, stride, |vk::DescriptorBufferInfo { buffer, offset, range }| {
                Descriptor::Buffer(BufferRange { buffer, offset, size: range })
            })
        }
        _ => each(first, count, stride, |info| Descriptor::Image(ty, info)),
    }
}

fn is_buffer(ty: Type) -> bool {
    (Type::UNIFORM_BUFFER..=Type::STORAGE_BUFFER_DYNAMIC).contains(&ty)
}

pub(super) unsafe fn read_write(write: &vk::WriteDescriptorSet) -> Result<Write> {
    let ty = write.descriptor_type;
    let first = match ty {
        Type::INLINE_UNIFORM_BLOCK => {
            chained::<vk::WriteDescriptorSetInlineUniformBlock>(write.p_next).map(|it| it.p_data)
        }
        Type::ACCELERATION_STRUCTURE_KHR => {
            chained::<vk::WriteDescriptorSetAccelerationStructureKHR>(write.p_next)
                .map(|it| it.p_acceleration_structures.cast())
        }
        Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER => {
            Some(write.p_texel_buffer_view.cast())
        }
        _ if is_buffer(ty) => Some(write.p_buffer_info.cast()),
        _ => Some(write.p_image_info.cast()),
    };
    let first = first.ok_or_else(|| Error::new(format_args!("a write of {ty:?} has no data")))?;
    // The write of an immutable sampler need not come with any.
    let descriptors =
        read(ty, first, if first.is_null() { 0 } else { write.descriptor_count }, None);
    Ok(Write { binding: write.dst_binding, first: write.dst_array_element, ty, descriptors })
}

pub(super) unsafe fn read_template(template: &Template, data: *const c_void) -> Vec<Write> {
    let write = |entry: &vk::DescriptorUpdateTemplateEntry| {
        let ty = entry.descriptor_type;
        let descriptors =
            read(ty, data.byte_add(entry.offset), entry.descriptor_count, Some(entry.stride));
        Write { binding: entry.dst_binding, first: entry.dst_array_element, ty, descriptors }
    };
    template.entries.iter().map(write).collect()
}

hooks! {
    fn vkCreateDescriptorSetLayout(
        layer,
        _device: vk::Device,
        info: &vk::DescriptorSetLayoutCreateInfo,
        allocator: Allocator,
        out: *mut vk::DescriptorSetLayout,
    ) -> vk::Result {
        out.write(layer.next.create_descriptor_set_layout(info, allocator)?);
        let bindings = array(info.p_bindings, info.binding_count).iter().map(|it| {
            let (ty, count) = (it.descriptor_type, it.descriptor_count);
            let has_samplers = matches!(ty, Type::SAMPLER | Type::COMBINED_IMAGE_SAMPLER);
            let immutable_samplers =
                array(it.p_immutable_samplers, if has_samplers { count } else { 0 }).to_vec();
            (it.binding, Binding { ty, count, immutable_samplers })
        });
        layer.objects().set_layouts.insert(*out, Arc::new(SetLayout(bindings.collect())));
        SUCCESS
    }

    fn vkDestroyDescriptorSetLayout(
        layer,
        _device: vk::Device,
        layout: vk::DescriptorSetLayout,
        allocator: Allocator,
    ) -> () {
        layer.objects().set_layouts.remove(&layout);
        Ok(layer.next.destroy_descriptor_set_layout(layout, allocator))
    }

    fn vkCreatePipelineLayout(
        layer,
        _device: vk::Device,
        info: &vk::PipelineLayoutCreateInfo,
        allocator: Allocator,
        out: *mut vk::PipelineLayout,
    ) -> vk::Result {
        out.write(layer.next.create_pipeline_layout(info, allocator)?);
        let mut objects = layer.objects();
        let sets = array(info.p_set_layouts, info.set_layout_count).iter();
        let sets =
            sets.map(|it| objects.set_layouts.get(it).cloned().unwrap_or_default()).collect();
        let ranges = array(info.p_push_constant_ranges, info.push_constant_range_count);
        let push_constant_bytes = ranges.iter().map(|it| it.offset + it.size).max().unwrap_or(0);
        objects.layouts.insert(*out, Arc::new(PipelineLayout { sets, push_constant_bytes }));
        SUCCESS
    }

    fn vkDestroyPipelineLayout(
        layer,
        _device: vk::Device,
        layout: vk::PipelineLayout,
        allocator: Allocator,
    ) -> () {
        layer.objects().layouts.remove(&layout);
        Ok(layer.next.destroy_pipeline_layout(layout, allocator))
    }

    fn vkAllocateDescriptorSets(
        layer,
        device: vk::Device,
        info: &vk::DescriptorSetAllocateInfo,
        out: *mut vk::DescriptorSet,
    ) -> vk::Result {
        (layer.next.fp_v1_0().allocate_descriptor_sets)(device, info, out).result()?;
        let (mut objects, count) = (layer.objects(), info.descriptor_set_count);
        for (&set, &layout) in array(out, count).iter().zip(array(info.p_set_layouts, count)) {
            let contents = DescriptorSet::new(object(&objects.set_layouts, layout)?.clone());
            objects.sets.insert(set, (info.descriptor_pool, contents));
        }
        SUCCESS
    }

    fn vkFreeDescriptorSets(
        layer,
        _device: vk::Device,
        pool: vk::DescriptorPool,
        count: u32,
        sets: *const vk::DescriptorSet,
    ) -> vk::Result {
        array(sets, count).iter().for_each(|set| _ = layer.objects().sets.remove(set));
        layer.next.free_descriptor_sets(pool, array(sets, count))?;
        SUCCESS
    }

    fn vkResetDescriptorPool(
        layer,
        _device: vk::Device,
        pool: vk::DescriptorPool,
        flags: vk::DescriptorPoolResetFlags,
    ) -> vk::Result {
        layer.objects().sets.retain(|_, set| set.0 != pool);
        layer.next.reset_descriptor_pool(pool, flags)?;
        SUCCESS
    }

    fn vkDestroyDescriptorPool(
        layer,
        _device: vk::Device,
        pool: vk::DescriptorPool,
        allocator: Allocator,
    ) -> () {
        layer.objects().sets.retain(|_, set| set.0 != pool);
        Ok(layer.next.destroy_descriptor_pool(pool, allocator))
    }

    fn vkUpdateDescriptorSets(
        layer,
        _device: vk::Device,
        write_count: u32,
        writes: *const vk::WriteDescriptorSet,
        copy_count: u32,
        copies: *const vk::CopyDescriptorSet,
    ) -> () {
        let (writes, copies) = (array(writes, write_count), array(copies, copy_count));
        layer.next.update_descriptor_sets(writes, copies);
        let sets = &mut layer.objects().sets;
        for write in writes {
            let contents = read_write(write)?;
            sets.entry(write.dst_set).and_modify(|set| set.1.write(&contents));
        }
        for copy in copies {
            let (from, to) = (&object(sets, copy.src_set)?.1, &object(sets, copy.dst_set)?.1);
            let sources = from.layout.elements_from(copy.src_binding, copy.src_array_element);
            let pairs =
                to.layout.elements_from(copy.dst_binding, copy.dst_array_element).zip(sources);
            let pairs = pairs.take(copy.descriptor_count as usize);
            let copied =
                Vec::from_iter(pairs.filter_map(|(to, at)| Some((to, *from.elements.get(&at)?))));
            sets.entry(copy.dst_set).and_modify(|set| set.1.elements.extend(copied));
        }
        Ok(())
    }

    fn vkCreateDescriptorUpdateTemplate(
        layer,
        _device: vk::Device,
        info: &vk::DescriptorUpdateTemplateCreateInfo,
        allocator: Allocator,
        out: *mut vk::DescriptorUpdateTemplate,
    ) -> vk::Result {
        out.write(layer.next.create_descriptor_update_template(info, allocator)?);
        let entries =
            array(info.p_descriptor_update_entries, info.descriptor_update_entry_count).to_vec();
        layer
            .objects()
            .templates
            .insert(*out, Arc::new(Template { entries, bind_point: info.pipeline_bind_point }));
        SUCCESS
    }

    fn vkDestroyDescriptorUpdateTemplate(
        layer,
        _device: vk::Device,
        template: vk::DescriptorUpdateTemplate,
        allocator: Allocator,
    ) -> () {
        layer.objects().templates.remove(&template);
        Ok(layer.next.destroy_descriptor_update_template(template, allocator))
    }

    fn vkUpdateDescriptorSetWithTemplate(
        layer,
        _device: vk::Device,
        set: vk::DescriptorSet,
        template: vk::DescriptorUpdateTemplate,
        data: *const c_void,
    ) -> () {
        layer.next.update_descriptor_set_with_template(set, template, data);
        let mut objects = layer.objects();
        let writes = read_template(object(&objects.templates, template)?, data);
        objects.sets.entry(set).and_modify(|set| writes.iter().for_each(|it| set.1.write(it)));
        Ok(())
    }
}
