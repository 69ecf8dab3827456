//! The driver's commands, which only have to reach the right segment.

use super::*;

mod signatures {
    pub use ash::vk::*;

    pub use crate::hooks::addresses::signatures::*;
}

/// Defines a function that finds each listed command. A letter stands for each parameter after the
/// command buffer, and takes its type from the signature.
macro_rules! commands {
    (fn $find:ident<T: $bound:path>, $deliver:ident; $($signature:ident($($parameter:ident)*))*) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub(super) fn $find(name: &str) -> Option<Pointer> {
            $({
                const NAME: &str = stringify!($signature).split_at("PFN_".len()).1;
                type Signature<$($parameter),*> = unsafe extern "system" fn(vk::CommandBuffer $(, $parameter)*);
                unsafe extern "system" fn hook<$($parameter: $bound),*>(buffer: vk::CommandBuffer $(, $parameter: $parameter)*) {
                    enter(NAME, buffer, |layer| {
                        let next: Signature<$($parameter),*> = layer.command(NAME);
                        $deliver(layer, buffer, move |segment| next(segment $(, $parameter)*))
                    })
                }
                fn hook_like<$($parameter: $bound),*>(_: Option<Signature<$($parameter),*>>) -> Pointer {
                    hook::<$($parameter),*> as Pointer
                }
                if name == NAME {
                    return Some(hook_like(None::<signatures::$signature>));
                }
            })*
            None
        }
    };
}

unsafe fn once(
    layer: &Layer,
    buffer: vk::CommandBuffer,
    command: impl FnOnce(vk::CommandBuffer),
) -> Result<()> {
    layer.segment(buffer).map(command)
}

fn lasting(
    layer: &Layer,
    buffer: vk::CommandBuffer,
    command: impl Fn(vk::CommandBuffer) + Send + 'static,
) -> Result<()> {
    layer.set_state(buffer, move |_, segment| command(segment))
}

/// An argument that can be kept, which a pointer cannot.
trait Value: Copy + Send + 'static {}
impl<T: Copy + Send + 'static> Value for T {}

commands! {
    fn find<T: Copy>, once;
    PFN_vkCmdDraw(A B C D) PFN_vkCmdDrawIndexed(A B C D E)
    PFN_vkCmdDrawIndirect(A B C D) PFN_vkCmdDrawIndexedIndirect(A B C D)
    PFN_vkCmdDrawIndirectCount(A B C D E F) PFN_vkCmdDrawIndexedIndirectCount(A B C D E F)
    PFN_vkCmdBeginRenderPass(A B) PFN_vkCmdNextSubpass(A) PFN_vkCmdEndRenderPass()
    PFN_vkCmdBeginRenderPass2(A B) PFN_vkCmdNextSubpass2(A B) PFN_vkCmdEndRenderPass2(A)
    PFN_vkCmdBeginRendering(A) PFN_vkCmdEndRendering()
    PFN_vkCmdCopyBuffer(A B C D) PFN_vkCmdCopyBuffer2(A) PFN_vkCmdCopyImage(A B C D E F) PFN_vkCmdCopyImage2(A)
    PFN_vkCmdCopyBufferToImage(A B C D E) PFN_vkCmdCopyBufferToImage2(A)
    PFN_vkCmdCopyImageToBuffer(A B C D E) PFN_vkCmdCopyImageToBuffer2(A)
    PFN_vkCmdBlitImage(A B C D E F G) PFN_vkCmdBlitImage2(A)
    PFN_vkCmdResolveImage(A B C D E F) PFN_vkCmdResolveImage2(A)
    PFN_vkCmdUpdateBuffer(A B C D) PFN_vkCmdFillBuffer(A B C D) PFN_vkCmdClearAttachments(A B C D)
    PFN_vkCmdClearColorImage(A B C D E) PFN_vkCmdClearDepthStencilImage(A B C D E)
    PFN_vkCmdSetEvent(A B) PFN_vkCmdResetEvent(A B) PFN_vkCmdResetEvent2(A B)
    PFN_vkCmdResetQueryPool(A B C) PFN_vkCmdCopyQueryPoolResults(A B C D E F G)
    PFN_vkCmdWriteTimestamp(A B C) PFN_vkCmdWriteTimestamp2(A B C)
    PFN_vkCmdWriteAccelerationStructuresPropertiesKHR(A B C D E)
    PFN_vkCmdBeginDebugUtilsLabelEXT(A) PFN_vkCmdEndDebugUtilsLabelEXT() PFN_vkCmdInsertDebugUtilsLabelEXT(A)
    PFN_vkCmdDrawIndirect2KHR(A) PFN_vkCmdDrawIndexedIndirect2KHR(A)
    PFN_vkCmdDrawIndirectCount2KHR(A) PFN_vkCmdDrawIndexedIndirectCount2KHR(A)
    PFN_vkCmdCopyMemoryKHR(A) PFN_vkCmdCopyMemoryToImageKHR(A) PFN_vkCmdCopyImageToMemoryKHR(A)
    PFN_vkCmdUpdateMemoryKHR(A B C D) PFN_vkCmdFillMemoryKHR(A B C)
    PFN_vkCmdCopyQueryPoolResultsToMemoryKHR(A B C D E F)
}

commands! {
    fn find_state<T: Value>, lasting;
    PFN_vkCmdBindIndexBuffer(A B C) PFN_vkCmdBindIndexBuffer2KHR(A B C D) PFN_vkCmdSetDeviceMask(A)
    PFN_vkCmdSetLineWidth(A) PFN_vkCmdSetDepthBias(A B C) PFN_vkCmdSetDepthBounds(A B)
    PFN_vkCmdSetStencilCompareMask(A B) PFN_vkCmdSetStencilWriteMask(A B) PFN_vkCmdSetStencilReference(A B)
    PFN_vkCmdSetCullMode(A) PFN_vkCmdSetFrontFace(A) PFN_vkCmdSetPrimitiveTopology(A)
    PFN_vkCmdSetDepthTestEnable(A) PFN_vkCmdSetDepthWriteEnable(A) PFN_vkCmdSetDepthCompareOp(A)
    PFN_vkCmdSetDepthBoundsTestEnable(A) PFN_vkCmdSetStencilTestEnable(A) PFN_vkCmdSetStencilOp(A B C D E)
    PFN_vkCmdSetRasterizerDiscardEnable(A) PFN_vkCmdSetDepthBiasEnable(A) PFN_vkCmdSetPrimitiveRestartEnable(A)
}
