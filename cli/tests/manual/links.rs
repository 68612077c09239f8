//! Links within the checkout.

use std::fs;

use gpuscope_testkit::repository;

use crate::pages;

/// The name that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    String::from_iter(title.chars().filter(is_kept)).replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages::all() {
        let own = repository().join(&page.path);
        let links = page.text.split("](").skip(1);
        for link in links.filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() {
                own.clone()
            } else {
                own.with_file_name(file)
            };
            let has_heading = |text: String| {
                (text.lines()).any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let is_there = match heading {
                "" => file.exists(),
                _ => fs::read_to_string(file).is_ok_and(has_heading),
            };
            if !is_there && !link.starts_with("https://") {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    for page in pages::all().iter().filter(|page| page.path != "README.md") {
        assert!(
            readme.contains(&format!("]({})", page.path)),
            "{}",
            page.path
        );
    }
}
