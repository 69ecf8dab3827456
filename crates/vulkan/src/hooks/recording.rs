//! Cuts a command buffer into segments for the driver, with xelift's work between them.
//!
//! The program's own command buffer is the first segment. Later ones come from its pool, when the driver
//! next gets a command. Each starts by repeating the graphics state, which a command buffer does not
//! inherit.

use super::*;
use crate::commands::{BindPoint, Step, Work};

/// Sets some graphics state in a segment.
pub(super) type StateCommand = Box<dyn Fn(&Layer, vk::CommandBuffer) + Send>;

#[derive(Default)]
pub(super) struct Recording {
    pool: vk::CommandPool,
    pub family: u32,
    level: vk::CommandBufferLevel,
    usage: vk::CommandBufferUsageFlags,
    pub steps: Vec<Step>,
    graphics_state: Vec<StateCommand>,
    pub compute: BindPoint,
    pub rays: BindPoint,
    /// A query cannot span segments.
    pub active_queries: u32,
}

impl Recording {
    fn open_segment(&self) -> Option<vk::CommandBuffer> {
        if let Some(Step::Driver(segment)) = self.steps.last() { Some(*segment) } else { None }
    }

    /// The segment that takes the driver's next command.
    unsafe fn segment(&mut self, layer: &Layer) -> Result<vk::CommandBuffer> {
        if let Some(segment) = self.open_segment() {
            return Ok(segment);
        }
        let segment = layer.own_command_buffer(self.pool, self.level)?;
        self.steps.push(Step::Driver(segment));
        let inheritance = vk::CommandBufferInheritanceInfo::default();
        let info =
            vk::CommandBufferBeginInfo::default().flags(self.usage).inheritance_info(&inheritance);
        layer.next.begin_command_buffer(segment, &info)?;
        self.graphics_state.iter().for_each(|command| command(layer, segment));
        Ok(segment)
    }

    pub(super) unsafe fn add_work(&mut self, layer: &Layer, work: Arc<Work>) -> Result<()> {
        if self.active_queries > 0 {
            return Err(Error::unsupported("a launch or a build while a query is active"));
        }
        self.open_segment().map_or(Ok(()), |segment| layer.next.end_command_buffer(segment))?;
        self.steps.push(Step::Layer(work));
        Ok(())
    }

    /// Frees all segments but the program's own.
    unsafe fn clear(&mut self, layer: &Layer) {
        for step in self.steps.iter().skip(1) {
            if let Step::Driver(segment) = step {
                layer.next.free_command_buffers(self.pool, &[*segment]);
            }
        }
        *self = Self { pool: self.pool, family: self.family, level: self.level, ..Self::default() };
    }
}

impl Layer {
    /// A command buffer that the program never sees.
    pub(super) unsafe fn own_command_buffer(
        &self,
        pool: vk::CommandPool,
        level: vk::CommandBufferLevel,
    ) -> Result<vk::CommandBuffer> {
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).level(level);
        Ok(adopt(&self.next, self.next.allocate_command_buffers(&info.command_buffer_count(1))?[0]))
    }

    pub(super) fn record<T>(
        &self,
        buffer: vk::CommandBuffer,
        change: impl FnOnce(&mut Recording) -> Result<T>,
    ) -> Result<T> {
        let mut recordings = lock(&self.recordings);
        change(
            recordings
                .get_mut(&buffer)
                .ok_or_else(|| Error::new("the command buffer is unknown"))?,
        )
    }

    pub(super) unsafe fn segment(&self, buffer: vk::CommandBuffer) -> Result<vk::CommandBuffer> {
        self.record(buffer, |it| it.segment(self))
    }

    /// Sets graphics state in this segment and in all later ones.
    pub(super) fn set_state(
        &self,
        buffer: vk::CommandBuffer,
        command: impl Fn(&Self, vk::CommandBuffer) + Send + 'static,
    ) -> Result<()> {
        self.record(buffer, |recording| {
            recording.open_segment().inspect(|&segment| command(self, segment));
            recording.graphics_state.push(Box::new(command));
            Ok(())
        })
    }
}

hooks! {
    fn vkAllocateCommandBuffers(
        layer,
        device: vk::Device,
        info: &vk::CommandBufferAllocateInfo,
        out: *mut vk::CommandBuffer,
    ) -> vk::Result {
        (layer.next.fp_v1_0().allocate_command_buffers)(device, info, out).result()?;
        let (pool, level) = (info.command_pool, info.level);
        let family = *crate::objects::find(&lock(&layer.pools), pool)?;
        let new = |&it| (it, Recording { pool, family, level, ..Recording::default() });
        lock(&layer.recordings).extend(array(out, info.command_buffer_count).iter().map(new));
        SUCCESS
    }

    fn vkFreeCommandBuffers(
        layer,
        _device: vk::Device,
        pool: vk::CommandPool,
        count: u32,
        buffers: *const vk::CommandBuffer,
    ) -> () {
        let mut recordings = lock(&layer.recordings);
        array(buffers, count)
            .iter()
            .filter_map(|it| recordings.remove(it))
            .for_each(|mut it| it.clear(layer));
        Ok(layer.next.free_command_buffers(pool, array(buffers, count)))
    }

    fn vkCreateCommandPool(
        layer,
        _device: vk::Device,
        info: &vk::CommandPoolCreateInfo,
        allocator: Allocator,
        out: *mut vk::CommandPool,
    ) -> vk::Result {
        out.write(layer.next.create_command_pool(&info.queue_family_index(0), allocator)?);
        lock(&layer.pools).insert(*out, info.queue_family_index);
        SUCCESS
    }

    fn vkDestroyCommandPool(
        layer,
        _device: vk::Device,
        pool: vk::CommandPool,
        allocator: Allocator,
    ) -> () {
        lock(&layer.pools).remove(&pool);
        lock(&layer.recordings).retain(|_, it| it.pool != pool);
        Ok(layer.next.destroy_command_pool(pool, allocator))
    }

    fn vkBeginCommandBuffer(
        layer,
        buffer: vk::CommandBuffer,
        info: &vk::CommandBufferBeginInfo,
    ) -> vk::Result {
        layer.record(buffer, |recording| {
            recording.clear(layer);
            layer.next.begin_command_buffer(buffer, info)?;
            (recording.usage, recording.steps) = (info.flags, vec![Step::Driver(buffer)]);
            SUCCESS
        })
    }

    fn vkEndCommandBuffer(layer, buffer: vk::CommandBuffer) -> vk::Result {
        if let Some(segment) = layer.record(buffer, |it| Ok(it.open_segment()))? {
            layer.next.end_command_buffer(segment)?;
        }
        SUCCESS
    }

    fn vkCmdExecuteCommands(
        layer,
        buffer: vk::CommandBuffer,
        count: u32,
        secondaries: *const vk::CommandBuffer,
    ) -> () {
        for &secondary in array(secondaries, count) {
            for step in layer.record(secondary, |it| Ok(it.steps.clone()))? {
                match step {
                    Step::Driver(segment) => {
                        layer.next.cmd_execute_commands(layer.segment(buffer)?, &[segment])
                    }
                    Step::Layer(work) => layer.record(buffer, |it| it.add_work(layer, work))?,
                }
            }
        }
        Ok(())
    }

    fn vkCmdBeginQuery(
        layer,
        buffer: vk::CommandBuffer,
        pool: vk::QueryPool,
        query: u32,
        flags: vk::QueryControlFlags,
    ) -> () {
        layer.next.cmd_begin_query(layer.segment(buffer)?, pool, query, flags);
        layer.record(buffer, |it| Ok(it.active_queries += 1))
    }

    fn vkCmdEndQuery(layer, buffer: vk::CommandBuffer, pool: vk::QueryPool, query: u32) -> () {
        layer.next.cmd_end_query(layer.segment(buffer)?, pool, query);
        layer.record(buffer, |it| Ok(it.active_queries = it.active_queries.saturating_sub(1)))
    }
}
