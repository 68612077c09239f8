//! What to call a kernel or a render pass.
//!
//! Modules may be destroyed early and names arrive late, so the parts are kept from creation and
//! put together at first use.

use std::sync::Arc;

use ash::vk::{self, Handle};
use gpuscope_journal::NameId;
use gpuscope_journal::names::intern;
use gpuscope_journal::sync::Lock;

use crate::ffi::{array, find, text};
use crate::handle_map::HandleMap;
use crate::spirv;

/// A name, interned at its first use.
macro_rules! fixed_name {
    ($text:expr) => {{
        static SITE: gpuscope_host::Site = gpuscope_host::Site::new($text);
        SITE.id()
    }};
}
pub(crate) use fixed_name;

/// The name of a piece of work.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Name {
    Given(NameId),
    /// The program gave none, so a debug label around the work says more.
    Fallback(NameId),
}

#[derive(Default)]
struct Module {
    given: Lock<Option<String>>,
    file: Option<String>,
    digest: u32,
}

impl Module {
    fn parse(code: &[u32]) -> Arc<Self> {
        Arc::new(Self {
            given: Lock::default(),
            file: spirv::source_file(code),
            digest: spirv::digest(code),
        })
    }
}

/// A pipeline or a shader object.
#[derive(Default)]
struct Program {
    given: Option<String>,
    module: Option<Arc<Module>>,
    entry_point: Option<String>,
    resolved: Option<Name>,
}

impl Program {
    fn new(module: Option<Arc<Module>>, entry_point: &str) -> Self {
        Self {
            module,
            entry_point: (!matches!(entry_point, "" | "main")).then(|| entry_point.into()),
            ..Self::default()
        }
    }

    fn name(&mut self) -> Option<Name> {
        if self.resolved.is_none() {
            let module = self.module.as_deref();
            let given = (self.given.clone())
                .or_else(|| module?.given.lock().clone())
                .or_else(|| self.entry_point.clone())
                .or_else(|| module?.file.clone());
            self.resolved = match given {
                Some(given) => Some(Name::Given(intern(&given))),
                None => Some(Name::Fallback(intern(&format!(
                    "shader {:08x}",
                    module?.digest
                )))),
            };
        }
        self.resolved
    }
}

#[derive(Default)]
struct RenderPass {
    given: Option<String>,
    resolved: Option<NameId>,
    view_masks: Vec<u32>,
}

/// The objects of one device that give names to its work.
pub(crate) struct Catalog {
    modules: HandleMap<Lock<Option<Arc<Module>>>, 256>,
    pipelines: HandleMap<Lock<Program>>,
    shaders: HandleMap<Lock<Program>, 256>,
    passes: HandleMap<Lock<RenderPass>, 64>,
}

impl Catalog {
    pub fn new() -> Self {
        Self {
            modules: HandleMap::new(),
            pipelines: HandleMap::new(),
            shaders: HandleMap::new(),
            passes: HandleMap::new(),
        }
    }

    /// # Safety
    ///
    /// - `info` is valid.
    pub unsafe fn add_module(&self, module: vk::ShaderModule, info: &vk::ShaderModuleCreateInfo) {
        // SAFETY: the caller vouches for the code.
        let code = unsafe { words(info.p_code, info.code_size) };
        *self.modules.claim(module.as_raw()).lock() = Some(Module::parse(code));
    }

    /// # Safety
    ///
    /// - `stages` are valid.
    pub unsafe fn add_pipeline(
        &self,
        pipeline: vk::Pipeline,
        stages: &[vk::PipelineShaderStageCreateInfo],
    ) {
        let telling = vk::ShaderStageFlags::FRAGMENT | vk::ShaderStageFlags::RAYGEN_KHR;
        let stage = stages.iter().find(|stage| stage.stage.intersects(telling));
        let Some(stage) = stage.or(stages.first()) else {
            return;
        };
        // SAFETY: the caller vouches for the stage, its chain and any code in that.
        let program = unsafe {
            let module = match self.modules.get(stage.module.as_raw()) {
                Some(module) => module.lock().clone(),
                None => find::<vk::ShaderModuleCreateInfo>(stage.p_next)
                    .map(|info| Module::parse(words(info.p_code, info.code_size))),
            };
            let given = find::<vk::DebugUtilsObjectNameInfoEXT>(stage.p_next);
            let given = given.map_or(stage.p_name, |info| info.p_object_name);
            Program::new(module, &text(given))
        };
        *self.pipelines.claim(pipeline.as_raw()).lock() = program;
    }

    /// # Safety
    ///
    /// - `info` is valid.
    pub unsafe fn add_shader(&self, shader: vk::ShaderEXT, info: &vk::ShaderCreateInfoEXT) {
        // SAFETY: the caller vouches for the name and the code, which is aligned in either form.
        let program = unsafe {
            let module = Module::parse(words(info.p_code.cast(), info.code_size));
            Program::new(Some(module), &text(info.p_name))
        };
        *self.shaders.claim(shader.as_raw()).lock() = program;
    }

    pub fn add_pass(&self, pass: vk::RenderPass, view_masks: Vec<u32>) {
        self.passes.claim(pass.as_raw()).lock().view_masks = view_masks;
    }

    /// Call this before the object is destroyed.
    pub fn remove<H: Handle>(&self, object: H) {
        fn clear<T: Default>(value: &Lock<T>) {
            *value.lock() = T::default();
        }
        let handle = object.as_raw();
        match H::TYPE {
            vk::ObjectType::SHADER_MODULE => self.modules.release(handle, clear),
            vk::ObjectType::PIPELINE => self.pipelines.release(handle, clear),
            vk::ObjectType::SHADER_EXT => self.shaders.release(handle, clear),
            vk::ObjectType::RENDER_PASS => self.passes.release(handle, clear),
            _ => {}
        }
    }

    /// Names an object that is not null, or takes its name away.
    pub fn rename(&self, kind: vk::ObjectType, handle: u64, given: Option<String>) {
        let program = match kind {
            // A pipeline linked from libraries has no stage, so it may be new here.
            vk::ObjectType::PIPELINE => self.pipelines.claim(handle),
            vk::ObjectType::SHADER_EXT => self.shaders.claim(handle),
            vk::ObjectType::SHADER_MODULE => {
                if let Some(module) = self.modules.get(handle).and_then(|it| it.lock().clone()) {
                    *module.given.lock() = given;
                }
                return;
            }
            vk::ObjectType::RENDER_PASS => {
                let mut pass = self.passes.claim(handle).lock();
                (pass.given, pass.resolved) = (given, None);
                return;
            }
            _ => return,
        };
        let mut program = program.lock();
        (program.given, program.resolved) = (given, None);
    }

    pub fn pipeline_name(&self, pipeline: vk::Pipeline) -> Option<Name> {
        self.pipelines.get(pipeline.as_raw())?.lock().name()
    }

    pub fn shader_name(&self, shader: vk::ShaderEXT) -> Option<Name> {
        self.shaders.get(shader.as_raw())?.lock().name()
    }

    pub fn pass_name(&self, pass: vk::RenderPass) -> Option<Name> {
        let mut pass = self.passes.get(pass.as_raw())?.lock();
        pass.resolved = pass.resolved.or_else(|| pass.given.as_deref().map(intern));
        pass.resolved.map(Name::Given)
    }

    pub fn view_mask(&self, pass: vk::RenderPass, subpass: u32) -> u32 {
        let pass = self.passes.get(pass.as_raw());
        let mask = pass.and_then(|pass| pass.lock().view_masks.get(subpass as usize).copied());
        mask.unwrap_or(0)
    }
}

/// # Safety
///
/// - `code` is aligned and holds `bytes` bytes that last for `'a`.
unsafe fn words<'a>(code: *const u32, bytes: usize) -> &'a [u32] {
    // SAFETY: the caller vouches for the code.
    unsafe { array(code, u32::try_from(bytes / 4).unwrap_or(u32::MAX)) }
}
