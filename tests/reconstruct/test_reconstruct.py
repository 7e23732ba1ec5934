from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import synthetic
from pantheon360 import sphere
from pantheon360.cache.tone import to_common
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.media.photos import Photo
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.build import build_cache
from pantheon360.reconstruct.ground import stand
from pantheon360.reconstruct.inputs import Inputs
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.stereo.filters import without_specks, without_tears
from pantheon360.reconstruct.upright import find_camera_axes, find_lines
from pantheon360.render.reproject import Reprojector

WIDTH = 512
BETWEEN = synthetic.pose_at(-0.5, 0.2, 1.5, yaw=1)
UNLIT = (10, 10, 12)


class Warnings(Reporter):
    def __init__(self):
        self.messages = []

    def warning(self, message):
        self.messages.append(message)


def shot(pose, name="photo", posed=False, edit=lambda photo, pose: photo, mask=None, **room):
    pixels = Pixels(edit(synthetic.render(pose, WIDTH, **room).photo, pose), mask)
    return Photo(name, WIDTH, lambda: pixels, pose if posed else None)


def posed_cache(**options):
    return build_cache(Inputs([shot(pose, posed=True, **options) for pose in synthetic.POSES]))


def depth_errors(view, true_pose):
    return np.abs(view.read().distance / synthetic.cast(true_pose, WIDTH)[0] - 1)


def with_panels(photo, pose):
    """Straight joints every half metre on all faces, as a built room has."""
    _, points, axis = synthetic.cast(pose, 2 * WIDTH)
    joints = (np.abs((points + 0.13) % 0.5) < 0.03) & (axis[..., None] != np.arange(3))
    return (photo * (1 - 0.8 * sphere.resize(np.float32(joints.any(-1)), WIDTH))[..., None]).astype(np.uint8)


def tilted(pose, pitch, roll):
    return pose @ sphere.make_pose(Rotation.from_euler("xz", [pitch, roll], degrees=True).as_matrix(), np.zeros(3))


def test_tilted_photos_come_out_level_to_scale_and_a_stranger_is_named():
    truth = np.array([tilted(synthetic.POSES[0], -24.5, 9), tilted(synthetic.POSES[1], 4, -3), synthetic.POSES[2]])
    shots = [shot(pose, f"{index}.jpg", edit=with_panels) for index, pose in enumerate(truth)]
    report = Warnings()
    cache = build_cache(Inputs([shots[0], shot(BETWEEN, "other.jpg", seed=5), *shots[1:]]), report=report)
    assert [(view.name, view.group) for view in cache.views] == [
        ("0.jpg", 0),
        ("other.jpg", 1),
        ("1.jpg", 0),
        ("2.jpg", 0),
    ]
    assert {name for link in cache.links for name in (link.first, link.second)} == {"0.jpg", "1.jpg", "2.jpg"}
    assert len(report.messages) == 1 and report.messages[0].startswith("other.jpg:")
    solved = np.array([view.pose for view in cache.views if view.group == 0])
    assert np.linalg.norm(solved[:, :3, 3] - cache.views[1].pose[:3, 3], axis=1).min() > 50
    assert solved[:, 2, :3] == pytest.approx(truth[:, 2, :3], abs=np.radians(1))
    assert solved[:, 2, 3] == pytest.approx([1.6] * 3, abs=0.05)
    for index in (1, 2):
        made, true = (sphere.relative(poses[index], poses[0]) for poses in (solved, truth))
        assert Rotation.from_matrix(made[:3, :3].T @ true[:3, :3]).magnitude() < np.radians(0.1)
        assert made[:3, 3] == pytest.approx(true[:3, 3], abs=0.05)
    assert np.median(depth_errors(cache.views[0], truth[0])) < 0.03


def test_unrelated_or_blank_photos_are_never_joined():
    blank = {"edit": lambda photo, pose: np.full_like(photo, 200)}
    for first, second in (({}, {"seed": 1}), (blank, blank)):
        shots = [shot(synthetic.POSES[0], "a.jpg", **first), shot(synthetic.POSES[1], "b.jpg", **second)]
        cache = build_cache(Inputs(shots))
        assert [view.group for view in cache.views] == [0, 1] and not cache.links


def test_brackets_and_a_small_copy_of_one_spot_become_one_photo():
    def exposed(gain):
        return lambda photo, pose: (photo * gain).clip(0, 255).astype(np.uint8)

    small = Pixels(synthetic.render(synthetic.pose_at(0, 0, yaw=1), WIDTH * 3 // 4).photo)
    shots = [shot(synthetic.pose_at(0, 0, yaw=gain), f"{gain}.jpg", edit=exposed(gain)) for gain in (0.6, 1.0, 1.7)]
    report = Warnings()
    (view,) = build_cache(Inputs([Photo("small.jpg", WIDTH * 3 // 4, lambda: small), *shots]), report=report).views
    assert "no parallax" in report.messages[0]
    assert (view.name, view.width) == ("1.0.jpg", WIDTH) and view.pose[:3, 3] == pytest.approx([0, 0, 1.6])
    fused, plain = view.read().photo, shots[1].read().photo
    assert not np.array_equal(fused, plain) and np.corrcoef(fused.ravel(), plain.ravel())[0, 1] > 0.95


def test_given_poses_are_kept_and_depth_is_measured():
    cache = posed_cache()
    for view, pose in zip(cache.views, synthetic.POSES, strict=True):
        assert np.array_equal(view.pose, pose) and view.read().mask is None
        assert (depth_errors(view, pose) < 0.03).mean() > 0.93
    assert synthetic.psnr(Reprojector(cache, WIDTH).render(BETWEEN).colour, synthetic.render(BETWEEN, WIDTH).photo) > 30


def test_a_blank_ceiling_is_carried_across_and_an_open_sky_is_infinite():
    def painted(colour):
        def edit(photo, pose):
            photo[synthetic.cast(pose, WIDTH)[1][..., 2] > 2.79] = colour
            return photo

        return edit

    ceiling, sky = (posed_cache(edit=painted(colour)).views[1] for colour in ((190, 185, 180), (110, 160, 240)))
    assert np.quantile(depth_errors(ceiling, synthetic.POSES[1])[:60], 0.9) < 0.1
    assert (sky.read().distance[:60] == 0).mean() > 0.95


def test_a_sunset_over_tall_walls_is_infinite(monkeypatch):
    monkeypatch.setattr(synthetic, "ROOM", np.array([[-9.0, -8, 0], [9, 8, 14]]))

    def edit(photo, pose):
        points = synthetic.cast(pose, WIDTH, pillar=False)[1]
        texture = cv2.resize(np.random.default_rng(0).integers(30, 150, (64, 64, 3), np.uint8), (512, 512))
        x, y, z = points.transpose(2, 0, 1)
        photo = cv2.remap(texture, (x + 0.7 * y + 16) * 14, (z + 0.4 * y + 4) * 20, cv2.INTER_LINEAR)
        photo[z > 13.99] = 240, 150, 90
        return photo

    poses = [synthetic.pose_at(x, 0.3 * x) for x in (-1.5, 0.5)]
    distance = build_cache(Inputs([shot(pose, posed=True, edit=edit) for pose in poses])).views[0].read().distance
    assert (distance[:25] == 0).mean() > 0.95 and (distance[90:] > 0).mean() > 0.99


def test_the_tripod_is_replaced_by_floor_and_exposures_are_matched():
    def edit(photo, pose):
        photo[-36:] = photo[-60:, 100:130] = UNLIT
        gamma = 1 + 0.25 * pose[0, 3]
        return (255 * (photo / 255) ** gamma * [1, 1, 1 - 0.1 * abs(pose[0, 3])]).astype(np.uint8)

    cache = posed_cache(edit=edit)
    for view in cache.views:
        mask = view.read().mask
        assert not mask[-36:].any() and not mask[-60:, 100:130].any() and mask[:180].all()
    floor = Reprojector(cache, WIDTH).render(synthetic.POSES[1]).colour[-36:]
    assert synthetic.psnr(floor, synthetic.render(synthetic.POSES[1], WIDTH).photo[-36:]) > 22
    residues = [
        to_common(view.read().photo, view.exposure)[:180].mean((0, 1))
        - synthetic.render(pose, WIDTH).photo[:180].mean((0, 1))
        for view, pose in zip(cache.views, synthetic.POSES, strict=True)
    ]
    assert np.ptp(residues, axis=0).max() < 4


def test_a_masked_hand_is_not_taken_for_the_floor():
    hand = sphere.ray_grid(256)[..., 1] < -np.sin(np.radians(45))
    panoramas = []
    for pose in synthetic.POSES:
        pixels = synthetic.render(pose)
        panoramas.append(
            Panorama("", pixels.photo, None, pose.copy(), np.where(hand, 0.3, 1) / pixels.distance, tripod=hand)
        )
    assert stand(panoramas, 1.6)
    assert np.ptp(poses_of(panoramas)[:, 0, 3]) == pytest.approx(2, rel=0.02)


def test_someone_in_one_photo_leaves_no_ghost():
    def edit(photo, pose):
        if pose[0, 3] < -0.5:
            cv2.ellipse(photo, (60, 140), (10, 36), 0, 0, 360, (255, 0, 255), -1)
        return photo

    renderer = Reprojector(posed_cache(edit=edit), WIDTH)
    red, green, _ = renderer.render(BETWEEN).colour.astype(int).transpose(2, 0, 1)
    true_red, true_green, _ = synthetic.render(BETWEEN, WIDTH).photo.astype(int).transpose(2, 0, 1)
    assert ((red - green) - (true_red - true_green) > 50).sum() < 60


def test_a_mask_that_hides_everything_and_an_unknown_reconstructor_are_refused():
    with pytest.raises(UserError, match=r"a\.jpg: its mask hides"):
        build_cache(Inputs([shot(BETWEEN, "a.jpg", mask=np.zeros((256, 512), bool))]))
    with pytest.raises(UserError, match="no reconstructor 'magic'"):
        build_cache(Inputs([shot(BETWEEN)]), reconstructor="magic")
    with pytest.raises(UserError, match="two or more"):
        build_cache(Inputs([shot(BETWEEN)]), reconstructor="stereo")


def test_a_recorded_tilt_decides_without_lines_and_lines_overrule_it():
    recorded = sphere.normalized(np.array([0.3, 1, 0.2]))
    blank, panelled = np.zeros((256, 512, 3), np.uint8), shot(BETWEEN, edit=with_panels).read().photo
    assert find_camera_axes(find_lines(blank, None), recorded)[0][:, 2] == pytest.approx(recorded)
    assert find_camera_axes(find_lines(panelled, None), recorded)[0][:, 2] == pytest.approx([0, 1, 0], abs=0.01)
    single = build_cache(Inputs([replace(shot(BETWEEN, edit=lambda photo, pose: blank), recorded_up=recorded)]))
    assert single.views[0].pose[2] == pytest.approx([*recorded, 1.6])


def test_specks_go_and_thin_poles_stay():
    inverse = np.full((128, 256), 0.2, np.float32)
    inverse[30:100, 50] = inverse[60:63, 120:124] = inverse[70:72, -1] = inverse[70:72, 0] = 1
    tidied = without_specks(inverse, np.zeros_like(inverse), 0.005)
    assert np.argwhere(tidied > 0.5).tolist() == [[row, 50] for row in range(30, 100)]


def test_a_depth_edge_stays_only_where_the_photo_has_one():
    inverse, photo = np.full((64, 128), 0.2, np.float32), np.full((64, 128, 3), 100, np.uint8)
    inverse[:, 40:90], photo[:, 90:] = 0.5, 200
    steps = np.abs(np.diff(without_tears(inverse, photo, 0.005)[32]))
    assert steps[:80].max() < 0.05 and steps[89] == pytest.approx(0.3)
