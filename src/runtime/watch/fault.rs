//! Says in the shaders' own terms where a launch has faulted.

use super::Watcher;
use super::chain::Call;
use super::names::Names;
use crate::abi::layout::record::IDENTIFIER_BYTES;
use crate::debug::{Diagnostic, Located, Place, Quote};
use crate::device::{Device, Fault, FaultKind};
use crate::runtime::Error;

impl Watcher<'_> {
    pub(super) fn diagnose(&self, error: &Error, fault: &Fault, device: &dyn Device) -> Diagnostic {
        let names = Names::of(self.launch, self.tables);
        let mut diagnostic = Diagnostic::new(match error {
            Error::PastTable { table, record, records, .. } => {
                format!("a shader reaches {table} record {record}, but the table has {records}")
            }
            _ => names.explain(fault).unwrap_or_else(|| fault.message().to_owned()),
        });
        diagnostic.help = help(fault.kind()).map(str::to_owned);

        let chain = fault.invocation().and_then(|it| self.chains.get(&it));
        let mut at = self.locate_fault(fault);
        let calls = match chain.map(|it| (it, it.calls.split_last())) {
            Some((_, Some((last, outer)))) if last.is_starting => {
                at = Some(last.site);
                outer
            }
            Some((chain, _)) => {
                at.and_then(Located::shader).map_or(&chain.calls[..], |it| chain.leading_to(it))
            }
            None => &[],
        };
        let describe = |place: &Place, calls: &[Call]| {
            let group = self.describe_group(place, calls.last(), &names, device);
            format!("in {}{group}", place.shader)
        };
        if let Some(place) = at.and_then(Located::place) {
            diagnostic.notes.push(describe(&place, calls));
            diagnostic.quote = place.line.map(Quote::from);
        }
        let what = if self.grid.is_compute { "global invocation ID" } else { "launch ID" };
        diagnostic
            .notes
            .extend(fault.invocation().map(|it| format!("at {what} {:?}", self.grid.id(it))));
        let text = fault.to_string();
        diagnostic.notes.extend(text.split_once('\n').map(|(_, site)| site.trim().to_owned()));

        for (index, call) in calls.iter().enumerate().rev() {
            let Some(place) = call.site.place() else { continue };
            let how = if call.is_trace { "trace" } else { "call" };
            let text = format!("reached by a {how} {}", describe(&place, &calls[..index]));
            diagnostic.related.push((text, place.line.map(Quote::from)));
        }
        diagnostic
    }

    fn locate_fault(&self, fault: &Fault) -> Option<Located<'_>> {
        let compiled = self.launch.program.compiled();
        let kernel = compiled.kernels().iter().find(|it| Some(&*it.name) == fault.kernel())?;
        compiled.locate(kernel.range.start as u32 + fault.offset()?)
    }

    /// The group and the record of the shader at `place`, which `call` has started.
    fn describe_group(
        &self,
        place: &Place,
        call: Option<&Call>,
        names: &Names,
        device: &dyn Device,
    ) -> String {
        let program = self.launch.program;
        let identifier = call.and_then(|it| it.callee?.1?.checked_sub(IDENTIFIER_BYTES.into()));
        let record = identifier.and_then(|it| names.record_at(it));
        let listed = record.and_then(|(table, index, _)| {
            self.launch.tables[table as usize]?.records().get(index as usize)?.group
        });
        let group = listed.or_else(|| {
            let bytes = device.read(identifier?, IDENTIFIER_BYTES as usize).ok()?;
            program
                .compiled()
                .groups()
                .find(|&it| program.identifier(it).is_ok_and(|it| it == *bytes))
        });
        let group = group.or(place.shader.stage.runs_in_walker().then_some(self.launch.group));
        let group = group.map(|it| format!(", group {}", it.index()));
        let record = record.map(|(table, index, _)| format!(", {table} record {index}"));
        group.into_iter().chain(record).collect()
    }
}

fn help(kind: FaultKind) -> Option<&'static str> {
    match kind {
        FaultKind::Memory => Some("check the shader's addresses, indices and handles"),
        FaultKind::TooDeep => {
            Some("state a greater depth for the pipeline, or end the recursion sooner")
        }
        FaultKind::StackIdNotOwned => Some(
            "a stack has overflowed if a shader goes past the end of a payload or of a local array",
        ),
        _ => None,
    }
}
