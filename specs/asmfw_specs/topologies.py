"""Phantoms whose landmarks are joined by a given topology, which may be anyone's."""

from dataclasses import replace

import numpy as np

from asmfw.arrays import unit
from asmfw.errors import InputError
from asmfw.geometry.shape import Shape
from asmfw.geometry.topology import Topology
from asmfw.geometry.tubes.centreline import Centreline
from asmfw.plugin.interfaces import CorrespondenceMethod
from asmfw.plugin.registry import registry
from asmfw_datasets.bodies import Form, own_landmarks
from asmfw_datasets.phantoms import Phantoms
from asmfw_specs.trials.shapes import CorrespondenceTrial


def plain_phantoms(topology: type[Topology]) -> Phantoms:
    """Of the form that suits it, but with the landmarks of a built-in topology."""
    form: Form = "ball" if topology.closed else "tube"
    return Phantoms(form, own_landmarks(form), slender=issubclass(topology, Centreline))


def maker_of(topology: type[Topology]) -> CorrespondenceMethod | None:
    """An installed method that makes it or its nearest base. None, if that base is built in."""
    methods = [it.plugin for it in registry().plugins.values()]
    for base in topology.__mro__:
        if base is type(plain_phantoms(topology).landmarks.topology):
            return None
        for method in methods:
            if method.interface == "correspondence" and method.topologies[0] == vars(base).get(
                "kind"
            ):
                return method()
    raise InputError(
        f"no installed correspondence method makes {topology.kind} shapes to check on. "
        "Install one, or pass its class to asmfw.register()."
    )


def phantoms_of(topology: type[Topology], maker: CorrespondenceMethod | None) -> Phantoms:
    plain = plain_phantoms(topology)
    own = plain.landmarks if maker is None else _placed(maker, plain)
    if type(own.topology) is not topology:
        own = Shape(own.points, topology.from_arrays(own.topology.to_arrays()))
    return replace(plain, landmarks=own)


def _placed(maker: CorrespondenceMethod, plain: Phantoms) -> Shape:
    """Its landmarks on one body, put exactly on the wall, so that they are true of every body."""
    trial = CorrespondenceTrial.of(maker, plain)
    (shape, *_) = maker.whole(trial.training[:1], trial.map) or trial.found.shapes
    across = 3 if plain.form == "ball" else 2
    own = trial.training[0].body.own(shape.points)
    return shape.with_points(np.c_[unit(own[:, :across]), own[:, across:]])
