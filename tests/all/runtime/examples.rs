#![expect(dead_code, reason = "the examples' `main` functions only write files")]

use xelift::scene::Scene;

#[path = "../../../examples/reload.rs"]
mod reload;
#[path = "../../../examples/triangle.rs"]
mod triangle;

#[test]
fn the_triangle_example_draws_the_picture_of_its_scene_in_under_40_lines() {
    let color = &Scene::load("examples/triangle/scene.toml").unwrap().outputs[0];
    assert!(color.compare(&triangle::draw().unwrap()).unwrap().unwrap().passes());
    assert!(include_str!("../../../examples/triangle.rs").lines().count() < 40);
}

#[test]
fn the_reload_example_changes_one_material_and_uploads_only_that() {
    let ([before, after], reload) = reload::render().unwrap();
    let [red, green, blue, yellow] =
        [[255, 0, 0, 255], [0, 255, 0, 255], [0, 0, 255, 255], [255, 255, 0, 255]];
    let (before, after) = (before.as_chunks::<4>().0, after.as_chunks::<4>().0);
    assert!([red, green, blue].iter().all(|color| before.contains(color)));
    assert!(before.iter().map(|it| if *it == green { &yellow } else { it }).eq(after));
    assert!(!reload.has_moved && (1..1024).contains(&reload.uploaded_bytes), "{reload:?}");
}
