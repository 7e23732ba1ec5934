"""Refinement as a stage of stereo."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.shapes import bump
from pantheon360.reconstruct.stereo.orientation import tangent_planes
from pantheon360.reconstruct.stereo.pyramid import LOST, Level
from pantheon360.reconstruct.stereo.refinement.candidates import surface_of
from pantheon360.reconstruct.stereo.refinement.estimate import WIDTH, Estimate, Hunches, from_nearness
from pantheon360.reconstruct.stereo.refinement.evidence import MISMATCH, SEEN, gather_evidence
from pantheon360.reconstruct.stereo.refinement.inputs import prepare
from pantheon360.reconstruct.stereo.refinement.network import ROWS, judge

# Changes of nearness. A trifle would only roughen a plane, and past a leap the pixel is on another surface.
TRIFLE, LEAP = 0.005, 0.05
OBJECTION = 0.008  # the rise in mismatch around a pixel at which it keeps its distance


def far_apart(level: Level, view: int) -> bool:
    """The network knows only rooms, and between close photos matching does better."""
    return level.panoramas[view].indoors and level.doubts[view] > LOST


def refine_distances(level: Level) -> None:
    sources = sorted({other for view in level.active for other in level.sources[view]})
    estimates = {view: estimate_of(level, view) for view in {*sources, *level.active}}
    surfaces = dict(zip(sources, in_parallel(lambda view: surface_of(estimates[view]), sources), strict=True))

    def refine(view: int) -> None:
        own, hunches, state = estimates[view], hunches_of(level, view), level.states[view]
        others = [estimates[other] for other in level.sources[view]]
        inputs, offer = prepare(own, hunches, others, [surfaces[other] for other in level.sources[view]])
        nearness, change = offer.candidates[0], np.zeros_like(own.inverse)
        change[ROWS] = judge(inputs, offer).nearness - nearness[ROWS]
        change *= own.usable * (1 - bump(change, TRIFLE))
        change *= 1 - _objection(own, hunches.height, nearness + change, others) * (np.abs(change) < LEAP)
        inverse, leapt = from_nearness(nearness + change, hunches.height), np.abs(change) >= LEAP
        # Scaling keeps the outlines and the relief that are finer than the network's pixels.
        factors = ~leapt * (inverse / np.maximum(own.inverse, 1e-4)).clip(0.5, 2)
        fresh = tangent_planes(inverse, sphere.ray_grid(WIDTH)) * leapt[..., None]
        factors, fresh = (sphere.resize(each, level.width, cv2.INTER_NEAREST) for each in (factors, fresh))
        state.planes = state.planes * factors[..., None] + fresh

    in_parallel(refine, level.active)


def _objection(own: Estimate, height: float, nearness: Floats, others: list[Estimate]) -> Floats:
    """From 0 to 1 [H, W]: the photos match worse at this `nearness`. A bent stitch matches best off the true plane."""
    evidence = gather_evidence(own, height, np.array([own.inverse, from_nearness(nearness, height)]), others)
    before, after = evidence[MISMATCH]
    return (sphere.blur((after - before) * evidence[SEEN].min(0).clip(0, 1), 3) / OBJECTION).clip(0, 1)


def _small(values: Floats) -> Floats:
    return sphere.resize(values, WIDTH, cv2.INTER_NEAREST)


def estimate_of(level: Level, view: int) -> Estimate:
    state = level.states[view]
    usable, inverse = sphere.resize_mask(state.usable, WIDTH), level.inverse_of(_small(state.planes))
    exposure = level.panoramas[view].exposure
    return Estimate(state.photo, usable, inverse, _small(state.sureness), exposure, level.poses[view])


def hunches_of(level: Level, view: int) -> Hunches:
    panorama = level.panoramas[view]
    assert panorama.layout
    surfaces = panorama.layout.surfaces(sphere.ray_grid(WIDTH // 4))
    assert surfaces
    layout, guessed = sphere.resize(level.layout_of(view), WIDTH), _small(level.states[view].guessed)
    return Hunches(float(level.heights[view]), panorama.axes, panorama.layout.skews, layout, surfaces, guessed)
