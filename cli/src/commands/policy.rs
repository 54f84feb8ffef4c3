use maia_api::policy::{Admit, Check, Explain, Init, List, ProfileSchema, Schema, Show, Suggest};
use maia_plan::watched::Miss;

use super::Console;
use crate::Result;
use crate::arguments::Paging;
use crate::arguments::policy::PolicyCommand;
use crate::node::caller;
use crate::print::views;

pub(super) fn run(command: PolicyCommand, console: Console) -> Result<()> {
    let caller = || caller().map(Some);
    match command {
        PolicyCommand::Schema => {
            let schema = ProfileSchema { schema: maia_policy_compiler::schema() };
            console.printer.result::<Schema>(&schema, |it| format!("{:#}\n", it.schema))
        }
        PolicyCommand::Show(policy) => {
            console.read(Show { policy: policy.into() }, caller()?, views::policy::report)
        }
        PolicyCommand::List(Paging { limit, after }) => {
            console.read(List { limit, after }, caller()?, views::policy::profiles)
        }
        PolicyCommand::Init { name, changing } => {
            console.change(Init { name }, caller()?, changing, |it| views::line("Wrote", &it.result.path))
        }
        PolicyCommand::Check { file } => console
            .read(Check { profile: file.into() }, caller()?, |it| views::line("No errors in", &it.profile)),
        PolicyCommand::Explain { operation, path, policy } => {
            let question = Explain { policy: policy.into(), operation: operation.into(), path: path.into() };
            console.read(question, caller()?, views::policy::explanation)
        }
        PolicyCommand::Suggest { access, paths, policy } => {
            let paths =
                paths.into_iter().map(|path| Miss { path: path.into(), wants_to_write: access == "write" });
            console.read(
                Suggest { policy: policy.into(), paths: paths.collect() },
                caller()?,
                views::denials::suggestions,
            )
        }
        PolicyCommand::Admit { file, confirming } => {
            let input = file.map(|file| Admit { profile: file.into() });
            console.confirmed(input, caller()?, confirming, |it| views::records::admitted(&it.result.grant))
        }
    }
}
