"""Moving a mask's boundary to a point that a person clicked."""

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array, unit
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.review.blocks import (
    attached, distance_to, likelihood_ratio, on_block, thinned,
)
from asmfw.review.minimal_cut import minimal_cut

W = RAYS = RW = T = None
LOG = None; BLUR=1
P = dict(a=2.5,b=0.7,sm=0.7)

def nearest_boundary(mask: Volume, point: Array, axis: int | None) -> Array:
    """The nearest face between a voxel of the mask and one outside; on the point's slice if any."""
    index = mask.grid.to_index(point)
    padded = np.pad(mask.array, 1)
    for reach in (8.0, 32.0, np.inf):
        first = np.clip(index + 1 - reach / mask.spacing - 1, 0, padded.shape).astype(int)
        stop = np.clip(index + 1 + reach / mask.spacing + 2, 0, padded.shape).astype(int)
        if axis is not None:
            first[axis] = max(round(index[axis]) + 1, 0)
            stop[axis] = first[axis] + 1
        near = padded[tuple(map(slice, first, stop))]
        faces = [np.argwhere(np.diff(near, axis=n)) + np.eye(3)[n] / 2 for n in range(3)]
        places = mask.grid.to_world(np.concatenate(faces) + first - 1)
        misses = np.linalg.norm(places - point, axis=1)
        if len(misses) and misses.min() <= reach:
            return places[misses.argmin()]
    return nearest_boundary(mask, point, None)


def through_point(mask, scan, point, axis):
    start = nearest_boundary(mask, point, axis)
    conf=0.
    if RAYS is not None:
        m0=np.linalg.norm(point-start); b=scan.grid.box([point],margin=2.5*m0+8); b=list(b); k=round(scan.grid.to_index(point)[axis]); b[axis]=slice(k,k+1)
        pl=scan.crop(tuple(b)); o=mask.mask_on(pl.grid).array
        fs=np.concatenate([np.argwhere(np.diff(o,axis=n))+np.eye(3)[n]/2 for n in range(3)])
        if len(fs) and m0>0.5:
            fs=pl.grid.to_world(fs); ln=np.linalg.norm(fs-point,axis=1); ok=ln<=2*m0+2
            if ok.any():
                fs,ln=fs[ok],ln[ok]; dr=(point-fs)/ln[:,None]
                ray=fs[:,None]+np.linspace(.1,.9,6)[:,None]*(point-fs)[:,None]
                O=Volume(o.astype('f4'),pl.grid); sd=O.sample(ray).mean(1)>.5
                g=np.asarray(pl.array,'f4'); L=Volume(likelihood_ratio(g,g[o],g[~o]),pl.grid)
                sg=np.where(sd,-1,1); past=point+dr[:,None]*np.array([1.,2.5,4])[:,None]; pre=point-dr[:,None]*np.array([1.,2.5,4])[:,None]
                gs=Volume(ndimage.gaussian_filter(g,1),pl.grid); gr=np.array([(gs.sample(point+e)-gs.sample(point-e)) for e in np.eye(3)*1.5]); normal_at=gr/(np.linalg.norm(gr)+.3*g.std()+1e-6)
                X=np.c_[np.log(ln/m0), sg*L.sample(ray).mean(1), sg*L.sample(past).mean(1), sg*L.sample(pre).mean(1), sg*(O.sample(past).mean(1)-.5),sg*(O.sample(point+dr[:,None]*np.array([1,2,3])[:,None]*m0).mean(1)-.5), sg*Volume(ndimage.gaussian_filter(o.astype('f4'),max(1.5*m0,4)/pl.spacing),pl.grid).sample(fs), -abs((dr*normal_at).sum(1))]
                y=((T.padded(1).sample(ray)>.5)!=sd[:,None]).mean(1)
                RAYS.append((X,y)); sc=X[:,0];opp=(dr@dr[sc.argmax()]<0); conf=np.clip(sc.max()-sc[opp].max(),0,1.5) if opp.any() else 1.5
                if RW is not None: start=fs[(X@RW if len(RW) else y-.2*X[:,0]).argmax()]
    miss, way = float(np.linalg.norm(point - start)), unit(point - start)
    radius = float(np.cbrt(mask.millilitres * 750 / np.pi))
    box = scan.grid.box([point, start], margin=min(P['a'] * miss + P['b'] * radius, 2*radius+miss/2))
    block = scan.grid.crop(box)
    old = mask.mask_on(block).array
    if miss < 0.3*scan.spacing.min():
        return Volume(old, block)
    line = start + np.linspace(0, 1, 4 + int(4 * miss / scan.spacing.min()))[1:-1, None] * (point - start)
    crossed = np.clip(np.rint(block.to_index(line)).astype(int), 0, np.array(block.shape) - 1)
    values = old[tuple(crossed.T)]
    side = values.mean() > 0.5
    crossed = crossed[values == side]
    seeds = np.zeros_like(old); seeds[tuple(crossed.T)] = True
    few = thinned(block, 30000)
    grid = block.crop(few); sp = grid.spacing
    same = old[few] == side
    grey = ndimage.gaussian_filter(np.asarray(scan.array[box][few], np.float32), 0.8*sp.min()/sp)
    cs = np.zeros(grid.shape, bool)
    cs[tuple(np.clip(np.rint(grid.to_index(block.to_world(crossed))).astype(int), 0, np.array(grid.shape)-1).T)] = True
    depth = distance_to(~same, sp)
    d = max(depth[cs].max(), sp.min())
    lat = distance_to(cs, sp)
    rel = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - point
    along = rel @ way
    normal = grid.plane_normal(grid.slice_axis)
    off = rel - along[..., None] * way
    dz = off @ normal
    lat2 = np.sqrt(np.maximum((off**2).sum(-1) - dz**2, 0))
    w = miss + 0.25*radius
    near = lat < 2*d + 0.3*radius
    llr = np.clip(likelihood_ratio(grey, grey[~same & near], grey[same & near & (depth > 0.5*d)]),-2,2)
    sd = grey[near].std() + 1e-6
    g = grey / sd
    u = depth/d
    half = np.linalg.norm(rel + way*miss/2, axis=-1)/(miss/2+sp.min()/2)
    F = dict(one=np.ones_like(u), over=np.maximum(u-1,0), u=u, lat=lat/w, oz=np.minimum(abs(dz)/10,1), b=np.clip(along/w,0,3), llr=llr,
       dg=np.minimum(abs(g-np.median(g[cs])),3), rel=np.full_like(u,min(miss/radius,1)), core=np.maximum(1-half**2,0))
    F={k:v.astype('f4') for k,v in F.items()}
    dif=np.array([np.diff(g,axis=n,append=np.take(g,[-1],n)) for n in range(3)],'f4')**2
    hard = cs & same
    keep = ~same | (np.linalg.norm(rel-way*sp.min(),axis=-1)<sp.min()) & (along>0) & ~hard
    prob=(F,dif,sp,w,hard,keep,same,side)
    if LOG is not None: LOG.append((prob,grid))
    share=solve(prob,W)
    flip = (on_block(Volume(share, grid), block) > 0.5) & (old == side) | seeds
    return Volume(old ^ attached(flip, seeds), block)

def solve(prob,W):
    F,dif,sp,w,hard,keep,same,side=prob
    W=W[int(side)]
    gain=sum(np.float32(W[k])*v for k,v in F.items())
    gain[keep]=-1e3; gain[hard|~same]=1e3
    faces=(np.float32(abs(W['eps']))+np.exp(dif*np.float32(-abs(W['beta']))))*(abs(W['lam'])*w/sp*np.where(sp>2.5*sp.min(),abs(W['tz']),1)).astype('f4')[:,None,None,None]
    faces[0,-1]=faces[1,:,-1]=faces[2,:,:,-1]=0
    return minimal_cut(gain,faces,(gain>0).astype('f4'),80)
