//! Submission, which alternates between the driver's segments and xelift's work.
//!
//! The caller's thread does the work. A batch that waits for a value of a timeline semaphore that
//! nothing has signalled yet stays in a backlog, with all that follows it on its queue, and the signal's
//! caller runs it. So no submission blocks on what its own thread has yet to do, and the driver's one
//! queue never holds a wait ahead of its signal.

use std::collections::{HashSet, VecDeque};
use std::sync::PoisonError;

use super::*;
use crate::commands::Step;

#[derive(Default)]
pub(super) struct Queue {
    backlog: VecDeque<Batch>,
    /// The value that each timeline semaphore reaches without any further submission.
    timelines: HashMap<vk::Semaphore, u64>,
    /// The layer's own, made when it is first needed.
    pub fence: vk::Fence,
}

/// Semaphores, with the values that count if they are timelines.
type Semaphores = Vec<(vk::Semaphore, u64)>;

#[derive(Default)]
struct Batch {
    queue: vk::Queue,
    waits: Semaphores,
    steps: Vec<Step>,
    signals: Semaphores,
    fence: vk::Fence,
}

impl Queue {
    /// A binary semaphore's signal always comes before its wait.
    fn are_met(&self, waits: &Semaphores) -> bool {
        waits
            .iter()
            .all(|(it, value)| self.timelines.get(it).is_none_or(|reached| reached >= value))
    }

    /// The earliest batch that is the first of its queue and waits for nothing more.
    fn take_ready(&mut self) -> Option<Batch> {
        let mut queues = HashSet::new();
        let is_ready = |it: &Batch| queues.insert(it.queue) && self.are_met(&it.waits);
        let index = self.backlog.iter().position(is_ready)?;
        self.backlog.remove(index)
    }

    fn note_signal(&mut self, semaphore: vk::Semaphore, value: u64) {
        self.timelines.entry(semaphore).and_modify(|reached| *reached = value.max(*reached));
    }
}

impl Layer {
    fn batch(
        &self,
        queue: vk::Queue,
        waits: Semaphores,
        buffers: impl Iterator<Item = vk::CommandBuffer>,
        signals: Semaphores,
    ) -> Result<Batch> {
        let steps = buffers.map(|buffer| self.record(buffer, |it| Ok(it.steps.clone())));
        let steps = steps.collect::<Result<Vec<_>>>()?.concat();
        Ok(Batch { queue, waits, steps, signals, fence: vk::Fence::null() })
    }

    unsafe fn submit(
        &self,
        queue: vk::Queue,
        batches: impl Iterator<Item = Result<Batch>>,
        fence: vk::Fence,
    ) -> Result<vk::Result> {
        let mut batches = batches.collect::<Result<Vec<_>>>()?;
        let last = batches.pop().unwrap_or(Batch { queue, ..Batch::default() });
        let mut state = lock(&self.queue);
        state.backlog.extend(batches.into_iter().chain([Batch { fence, ..last }]));
        self.run_backlog(&mut state)
    }

    unsafe fn run_backlog(&self, state: &mut Queue) -> Result<vk::Result> {
        while let Some(batch) = state.take_ready() {
            self.queue_has_moved.notify_all();
            self.run(state, batch).inspect_err(|_| self.lose())?;
        }
        self.status()
    }

    /// After a failure the driver still gets its segments and signals, so that no wait hangs.
    unsafe fn run(&self, state: &mut Queue, batch: Batch) -> Result<()> {
        let Batch { mut waits, steps, signals, fence, .. } = batch;
        let (mut segments, mut is_idle) = (Vec::new(), false);
        for step in steps {
            match step {
                Step::Driver(segment) => segments.push(segment),
                Step::Layer(_) if self.status().is_err() => {}
                Step::Layer(work) => {
                    if !(is_idle && segments.is_empty()) {
                        self.finish_on_driver(state, &waits, &segments)?;
                        (waits, segments, is_idle) = (Vec::new(), Vec::new(), true);
                    }
                    if let Err(error) = guard(|| lock(&self.engine).run(&work, &self.objects)) {
                        _ = error.report("vkQueueSubmit");
                        self.lose();
                    }
                }
            }
        }
        signals.iter().for_each(|&(semaphore, value)| state.note_signal(semaphore, value));
        self.submit_to_driver(&waits, &segments, &signals, fence)
    }

    /// Returns once the driver has run the segments.
    unsafe fn finish_on_driver(
        &self,
        state: &mut Queue,
        waits: &[(vk::Semaphore, u64)],
        segments: &[vk::CommandBuffer],
    ) -> Result<()> {
        if state.fence == vk::Fence::null() {
            state.fence = self.next.create_fence(&Default::default(), None)?;
        }
        self.submit_to_driver(waits, segments, &[], state.fence)?;
        self.next.wait_for_fences(&[state.fence], true, u64::MAX)?;
        Ok(self.next.reset_fences(&[state.fence])?)
    }

    unsafe fn submit_to_driver(
        &self,
        waits: &[(vk::Semaphore, u64)],
        segments: &[vk::CommandBuffer],
        signals: &[(vk::Semaphore, u64)],
        fence: vk::Fence,
    ) -> Result<()> {
        let [(waits, wait_values), (signals, signal_values)]: [(Vec<_>, Vec<_>); 2] =
            [waits, signals].map(|it| it.iter().copied().unzip());
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&wait_values)
            .signal_semaphore_values(&signal_values);
        let info = vk::SubmitInfo::default().wait_semaphores(&waits).wait_dst_stage_mask(&stages);
        let info =
            info.command_buffers(segments).signal_semaphores(&signals).push_next(&mut values);
        Ok(self.next.queue_submit(self.queues.driver, &[info], fence)?)
    }

    /// The state, once the driver has got all that has been submitted to one queue, or to any.
    fn drained(&self, queue: Option<vk::Queue>) -> MutexGuard<'_, Queue> {
        let is_awaited = |batch: &Batch| queue.is_none_or(|it| it == batch.queue);
        let waited = self
            .queue_has_moved
            .wait_while(lock(&self.queue), |it| it.backlog.iter().any(is_awaited));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

/// Pairs semaphores with their values, which binary ones need not have.
unsafe fn semaphores(handles: *const vk::Semaphore, count: u32, values: &[u64]) -> Semaphores {
    array(handles, count)
        .iter()
        .copied()
        .zip(values.iter().copied().chain(std::iter::repeat(0)))
        .collect()
}

unsafe fn timeline_values<'a>(next: *const c_void) -> [&'a [u64]; 2] {
    let it = chained::<vk::TimelineSemaphoreSubmitInfo>(next).copied().unwrap_or_default();
    [
        array(it.p_wait_semaphore_values, it.wait_semaphore_value_count),
        array(it.p_signal_semaphore_values, it.signal_semaphore_value_count),
    ]
}

hooks! {
    fn vkQueueSubmit(
        layer,
        queue: vk::Queue,
        count: u32,
        infos: *const vk::SubmitInfo,
        fence: vk::Fence,
    ) -> vk::Result {
        let batches = array(infos, count).iter().map(|info| {
            let [wait_values, signal_values] = timeline_values(info.p_next);
            let waits = semaphores(info.p_wait_semaphores, info.wait_semaphore_count, wait_values);
            let signals =
                semaphores(info.p_signal_semaphores, info.signal_semaphore_count, signal_values);
            layer.batch(
                queue,
                waits,
                array(info.p_command_buffers, info.command_buffer_count).iter().copied(),
                signals,
            )
        });
        layer.submit(queue, batches, fence)
    }

    fn vkQueueSubmit2(
        layer,
        queue: vk::Queue,
        count: u32,
        infos: *const vk::SubmitInfo2,
        fence: vk::Fence,
    ) -> vk::Result {
        let pairs = |first: *const vk::SemaphoreSubmitInfo, count| {
            array(first, count).iter().map(|it| (it.semaphore, it.value)).collect()
        };
        let batches = array(infos, count).iter().map(|info| {
            let waits = pairs(info.p_wait_semaphore_infos, info.wait_semaphore_info_count);
            let signals = pairs(info.p_signal_semaphore_infos, info.signal_semaphore_info_count);
            let buffers = array(info.p_command_buffer_infos, info.command_buffer_info_count);
            layer.batch(queue, waits, buffers.iter().map(|it| it.command_buffer), signals)
        });
        layer.submit(queue, batches, fence)
    }

    fn vkQueueBindSparse(
        layer,
        queue: vk::Queue,
        count: u32,
        infos: *const vk::BindSparseInfo,
        fence: vk::Fence,
    ) -> vk::Result {
        let mut state = layer.drained(Some(queue));
        for info in array(infos, count) {
            let [wait_values, signal_values] = timeline_values(info.p_next);
            let waits = semaphores(info.p_wait_semaphores, info.wait_semaphore_count, wait_values);
            if !state.are_met(&waits) {
                return Err(Error::unsupported("a sparse binding that waits for a later signal"));
            }
            let signals =
                semaphores(info.p_signal_semaphores, info.signal_semaphore_count, signal_values);
            signals.into_iter().for_each(|(semaphore, value)| state.note_signal(semaphore, value));
        }
        layer.next.queue_bind_sparse(layer.queues.driver, array(infos, count), fence)?;
        layer.run_backlog(&mut state)
    }

    fn vkQueuePresentKHR(layer, queue: vk::Queue, info: &vk::PresentInfoKHR) -> vk::Result {
        let (mut state, mut info) = (layer.drained(Some(queue)), *info);
        let copies = layer.copies_to_present(&info);
        if !copies.is_empty() {
            let waits = semaphores(info.p_wait_semaphores, info.wait_semaphore_count, &[]);
            layer.finish_on_driver(&mut state, &waits, &copies)?;
            info.wait_semaphore_count = 0;
        }
        Ok((layer.next_swapchain.queue_present_khr)(layer.queues.driver, &info))
    }

    fn vkQueueWaitIdle(layer, queue: vk::Queue) -> vk::Result {
        let _queue = layer.drained(Some(queue));
        layer.next.queue_wait_idle(layer.queues.driver)?;
        layer.status()
    }

    fn vkDeviceWaitIdle(layer, _device: vk::Device) -> vk::Result {
        let _queue = layer.drained(None);
        layer.next.device_wait_idle()?;
        layer.status()
    }

    fn vkWaitForFences(
        layer,
        _device: vk::Device,
        count: u32,
        fences: *const vk::Fence,
        all: vk::Bool32,
        timeout: u64,
    ) -> vk::Result {
        layer.next.wait_for_fences(array(fences, count), all != 0, timeout)?;
        layer.status()
    }

    fn vkCreateSemaphore(
        layer,
        _device: vk::Device,
        info: &vk::SemaphoreCreateInfo,
        allocator: Allocator,
        out: *mut vk::Semaphore,
    ) -> vk::Result {
        out.write(layer.next.create_semaphore(info, allocator)?);
        let kind = chained::<vk::SemaphoreTypeCreateInfo>(info.p_next);
        if let Some(timeline) = kind.filter(|it| it.semaphore_type == vk::SemaphoreType::TIMELINE) {
            lock(&layer.queue).timelines.insert(*out, timeline.initial_value);
        }
        SUCCESS
    }

    fn vkDestroySemaphore(
        layer,
        _device: vk::Device,
        semaphore: vk::Semaphore,
        allocator: Allocator,
    ) -> () {
        lock(&layer.queue).timelines.remove(&semaphore);
        Ok(layer.next.destroy_semaphore(semaphore, allocator))
    }

    fn vkSignalSemaphore(
        layer,
        _device: vk::Device,
        info: &vk::SemaphoreSignalInfo,
    ) -> vk::Result {
        layer.next.signal_semaphore(info)?;
        let mut state = lock(&layer.queue);
        state.note_signal(info.semaphore, info.value);
        layer.run_backlog(&mut state)
    }
}
