//! The examples, against pictures that are worked out here without a compiler or a ray tracer.
//!
//! With `XELIFT_BLESS=1`, each test first writes its picture to the example's `color.bin`.

use glam::{DVec2, DVec3, dvec2, dvec3};
use xelift::scene::Scene;

use crate::scenes::check_scene;

/// `color` is given the centre of each pixel, from 0 to 1.
fn check(name: &str, seeds: u64, color: impl Fn(DVec2) -> DVec3) {
    let path = format!("examples/{name}/scene.toml");
    let scene = Scene::load(&path).unwrap();
    let [width, height, _] = scene.launch;
    let centres =
        (0..height).flat_map(|y| (0..width).map(move |x| dvec2(x.into(), y.into()) + 0.5));
    let colors = centres.map(|centre| color(centre / dvec2(width.into(), height.into())));
    let channels = colors.flat_map(|color| color.extend(1.0).to_array());
    let picture: Vec<_> = channels.map(|channel| (255.0 * channel).round() as u8).collect();

    let output = &scene.outputs[0];
    if std::env::var_os("XELIFT_BLESS").is_some() {
        std::fs::write(output.expected.as_ref().unwrap(), &picture).unwrap();
    }
    assert_eq!(output.compare(&picture).unwrap().unwrap().differing, 0);
    check_scene(&path, seeds);
}

/// The weight of each corner, if the point lies in the triangle.
fn weights(point: DVec2, [a, b, c]: [DVec2; 3]) -> Option<DVec3> {
    let area = |a: DVec2, b: DVec2| (a - point).perp_dot(b - point);
    let weights = dvec3(area(b, c), area(c, a), area(a, b)) / (b - a).perp_dot(c - a);
    (weights.min_element() >= 0.0).then_some(weights)
}

fn barycentrics(film: DVec2) -> DVec3 {
    let corners = [dvec2(-0.8, -0.7), dvec2(0.85, -0.6), dvec2(0.05, 0.81)];
    weights((2.0 * film - 1.0) * dvec2(1.0, -1.0), corners).unwrap_or(dvec3(0.0, 0.125, 0.375))
}

#[test]
fn triangle() {
    check("triangle", 3, barycentrics);
}

#[test]
fn protocol() {
    check("protocol", 3, barycentrics);
}

#[test]
fn cutout() {
    let sheets = [
        (dvec3(0.9, 0.3, 0.2), 2.0, 0.2),
        (dvec3(0.9, 0.8, 0.3), 5.0, 0.17),
        (dvec3(0.2, 0.5, 0.9), 11.0, 0.1),
    ];
    check("cutout", 3, |film| {
        let is_solid = |&&(_, cells, hole): &&(_, f64, f64)| {
            ((film * cells).fract() - 0.5).length_squared() >= hole
        };
        sheets.iter().find(is_solid).map_or(DVec3::ZERO, |sheet| sheet.0)
    });
}

#[test]
fn callables() {
    check("callables", 3, |film| {
        let [x, y] = (film * dvec2(48.0, 40.0)).as_uvec2().to_array();
        let checks = |size, odd, even| if (x / size + y / size) % 2 == 1 { odd } else { even };
        match x / 12 {
            0 => checks(4, dvec3(0.9, 0.2, 0.1), dvec3(1.0, 0.9, 0.7)),
            band => {
                let fade = (f64::from(y) / 40.0).powf(f64::from(band - 1));
                fade * checks(2, dvec3(0.1, 0.3, 0.8), dvec3(0.7, 0.9, 1.0))
            }
        }
    });
}

#[test]
fn queries() {
    let corners = [dvec2(0.08, 0.75), dvec2(0.43, 0.06), dvec2(0.81, 0.69)];
    let on_frame = |point| weights(point, corners).is_some_and(|it| it.min_element() < 0.125);
    check("queries", 3, |film| match (on_frame(film), on_frame(film - dvec2(0.13, 0.11))) {
        (true, _) => dvec3(0.9, 0.3, 0.1),
        (false, true) => dvec3(0.4, 0.4, 0.35),
        (false, false) => dvec3(0.8, 0.8, 0.7),
    });
}

struct Surface {
    t: f64,
    normal: DVec3,
    color: DVec3,
    mirror: f64,
}

fn nearest(origin: DVec3, direction: DVec3) -> Option<Surface> {
    let spheres = [
        (dvec3(0.0, 1.2, -0.4), dvec3(0.8, 0.8, 0.85), 0.75),
        (dvec3(-1.8, 0.7, 1.1), dvec3(0.95, 0.2, 0.12), 0.15),
        (dvec3(1.75, 0.6, 1.4), dvec3(0.1, 0.45, 0.95), 0.25),
    ];
    // Each rests on the floor. A ray that passes by gets a NaN for t.
    let spheres = spheres.map(|(centre, color, mirror)| {
        let (radius, along) = (centre.y, (centre - origin).dot(direction));
        let t = along - (along * along - centre.distance_squared(origin) + radius * radius).sqrt();
        Surface { t, normal: (origin + t * direction - centre) / radius, color, mirror }
    });
    let t = -origin.y / direction.y;
    let point = origin + t * direction;
    let (color, mirror) = match (point.x.floor() + point.z.floor()).rem_euclid(2.0) {
        0.0 => (dvec3(0.95, 0.92, 0.85), 0.15),
        _ => (dvec3(0.25, 0.27, 0.32), 0.25),
    };
    let is_inside = point.x.abs() < 5.0 && (-4.0..5.0).contains(&point.z);
    let floor = is_inside.then_some(Surface { t, normal: DVec3::Y, color, mirror });
    let ahead = spheres.into_iter().chain(floor).filter(|surface| surface.t > 1.0 / 256.0);
    ahead.min_by(|a, b| a.t.total_cmp(&b.t))
}

fn radiance(origin: DVec3, direction: DVec3, reflections: u32) -> DVec3 {
    let Some(Surface { t, normal, color, mirror }) = nearest(origin, direction) else {
        return dvec3(0.85, 0.9, 0.95).lerp(dvec3(0.1, 0.35, 0.85), direction.y.abs());
    };
    let (point, light) = (origin + t * direction, dvec3(-0.48, 0.8, 0.36));
    let direct = if nearest(point, light).is_some() { 0.0 } else { normal.dot(light).max(0.0) };
    let lit = color * (0.25 + 0.75 * direct);
    match reflections {
        0 => lit,
        _ => lit.lerp(radiance(point, direction.reflect(normal), reflections - 1), mirror),
    }
}

#[test]
fn spheres() {
    check("spheres", 1, |film| {
        let direction = dvec3(1.28 * film.x - 0.64, 0.19 - 0.72 * film.y, -1.0);
        radiance(dvec3(0.13, 1.9, 6.2), direction.normalize(), 2)
    });
}
