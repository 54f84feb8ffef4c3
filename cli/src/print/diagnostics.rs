//! A policy's errors, each with the line that it is about.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use maia_policy_compiler::Diagnostic;

use super::plain;

pub(super) fn render(diagnostics: &[Diagnostic], is_coloured: bool) -> String {
    let renderer = if is_coloured { Renderer::styled() } else { Renderer::plain() };
    let render_one = |diagnostic: &Diagnostic| {
        let flag = diagnostic.flag.as_ref().map(|flag| format!("{flag}: ")).unwrap_or_default();
        let title = Level::ERROR.primary_title(plain(&(flag + &diagnostic.message)));
        let snippet = diagnostic.location.as_ref().map(|at| {
            // Escaping moves the fault along the line.
            let shown = |end: usize| plain(&at.excerpt[..end].replace('\t', " "));
            let span = shown(at.span.start).len()..shown(at.span.end).len();
            let source = Snippet::source(shown(at.excerpt.len())).line_start(at.line).path(plain(&at.file));
            source.annotation(AnnotationKind::Primary.span(span))
        });
        let group = title.elements(snippet).element(Level::HELP.message(plain(&diagnostic.suggestion)));
        renderer.render(&[group]) + "\n\n"
    };
    diagnostics.iter().map(render_one).collect()
}
