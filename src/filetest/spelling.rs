//! Finds the comments that were meant as directives. As plain comments they would check nothing.

use strsim::damerau_levenshtein;

use crate::Target;
use crate::ir::SourceFile;

/// filecheck's directives, and then ours.
const FILECHECK: [&str; 6] = ["check", "sameln", "nextln", "unordered", "not", "regex"];
const OWN: [&str; 3] = ["error", "run", "print"];
/// Words of prose that lie near one.
const PROSE: [&str; 8] =
    ["checks", "errors", "prints", "point", "paint", "ordered", "reordered", "ton"];

/// The line of the first such comment, and what is wrong with it.
pub(super) fn find_mistake(file: &SourceFile) -> Option<(u32, String)> {
    let mut comments = file.definitions.iter().flat_map(|it| &it.comments);
    comments.find_map(|line| Some((line.number, mistake_in(line.text.trim_start_matches(';'))?)))
}

fn mistake_in(comment: &str) -> Option<String> {
    let (written, rest) = comment.trim_start().split_once(':')?;
    let word = written.trim_end();
    let is_directive = |word: &str| FILECHECK.contains(&word) || OWN.contains(&word);
    if Target::ALL.iter().any(|target| target.name() == word) {
        return mistake_in(rest);
    }
    if FILECHECK.contains(&word) && (written != word || !rest.starts_with(char::is_whitespace)) {
        return Some(format!("this checks nothing; write `{word}: ` and then a pattern"));
    }
    if is_directive(word) || PROSE.contains(&word.to_ascii_lowercase().as_str()) {
        return None;
    }
    let has_directive = rest.split_once(':').is_some_and(|(next, _)| is_directive(next.trim()));
    let targets = Target::ALL.map(Target::name).into_iter().filter(|_| has_directive);
    let meant =
        FILECHECK.into_iter().chain(OWN).chain(targets).find(|known| is_near(word, known))?;
    Some(format!("`{word}:` is no directive; write `{meant}:`, or reword the comment"))
}

fn is_near(word: &str, known: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let distance = damerau_levenshtein(&word, known);
    match known.len() {
        _ if known.starts_with("xe") => distance <= 1,
        // Most words of three letters are one letter from another, such as `now` and `note`.
        ..=3 => distance <= 1 && word.len() >= 3 && word.chars().all(|it| known.contains(it)),
        4..=5 => distance <= 1,
        _ => distance <= 2,
    }
}

#[cfg(test)]
mod tests {
    use super::mistake_in;

    #[test]
    fn slips_are_told_from_prose() {
        let slips = [
            " chek: a",
            " CHECK: a",
            " check:a",
            " check : a",
            " nextline: a",
            " samln: a",
            " nto: a",
            " rnu: %f() == 1",
            " eror: a",
            " xe2: chekc: a",
            " xe_hpg: check: a",
            " unorderd: a",
        ];
        for slip in slips {
            assert!(mistake_in(slip).is_some(), "{slip}");
        }
        let prose =
            [" check: a", " xe2: not: a", " Note: a", " now: a", " DG2: a", " run:%f()", " no: a"];
        for comment in prose {
            assert_eq!(mistake_in(comment), None);
        }
    }
}
