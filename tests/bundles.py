"""Bundles for a live model, and what serves a loaded one."""

from kernelopt.records.bundle import Coverage, Manifest
from kernelopt.runtime.bundle import save_bundle
from kernelopt.runtime.calls import describe_call, flatten, identity
from kernelopt.runtime.loader import routers_of


def bundle_for(path, model, args, patches, kwargs=None):
    """Save patches for one call, without evidence: the form in which the gates get them."""
    call = describe_call(model, *flatten(args, kwargs or {}))
    coverage = Coverage(call=call, patches=[patch.id for patch in patches])
    return save_bundle(path, patches, Manifest(model=identity(model), covers=[coverage]))


def router_of(loaded):
    """Of a model with one entry."""
    (router,) = routers_of(loaded)
    return router
