# AOT ID: ['1_inference']
from ctypes import c_void_p, c_long, c_int
import torch
import math
import random
import os
import tempfile
from math import inf, nan
from cmath import nanj
from torch._inductor.hooks import run_intermediate_hooks
from torch._inductor.utils import maybe_profile
from torch._inductor.codegen.memory_planning import _align as align
from torch import device, empty_strided
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.select_algorithm import extern_kernels
import triton
import triton.language as tl
from torch._inductor.runtime.triton_heuristics import start_graph, end_graph
from torch._C import _cuda_getCurrentRawStream as get_raw_stream

aten = torch.ops.aten
inductor_ops = torch.ops.inductor
_quantized = torch.ops._quantized
assert_size_stride = torch._C._dynamo.guards.assert_size_stride
assert_alignment = torch._C._dynamo.guards.assert_alignment
empty_strided_cpu = torch._C._dynamo.guards._empty_strided_cpu
empty_strided_cpu_pinned = torch._C._dynamo.guards._empty_strided_cpu_pinned
empty_strided_cuda = torch._C._dynamo.guards._empty_strided_cuda
empty_strided_xpu = torch._C._dynamo.guards._empty_strided_xpu
empty_strided_mtia = torch._C._dynamo.guards._empty_strided_mtia
reinterpret_tensor = torch._C._dynamo.guards._reinterpret_tensor
alloc_from_pool = torch.ops.inductor._alloc_from_pool
async_compile = AsyncCompile()
empty_strided_p2p = torch._C._distributed_c10d._SymmetricMemory.empty_strided_p2p


# kernel path: cl7egdjxur35lxd3q3u3rquvfgzywqxts5rbwgwnsetubr554jw3.py
# Topologically Sorted Source Nodes: [mish, max_pool2d], Original ATen: [aten.mish, aten.max_pool2d_with_indices]
# Source node to ATen node mapping:
#   max_pool2d => _low_memory_max_pool_with_offsets, getitem
#   mish => exp, gt, log1p, mul_2, tanh, where
# Graph fragment:
#   %arg3_1 : Tensor "f32[2, 16, 9, 8][1152, 1, 128, 16]cuda:0" = PlaceHolder[target=arg3_1]
#   %gt : Tensor "b8[2, 16, 9, 8][1152, 1, 128, 16]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.gt.Scalar](args = (%arg3_1, 20), kwargs = {})
#   %exp : Tensor "f32[2, 16, 9, 8][1152, 1, 128, 16]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.exp.default](args = (%arg3_1,), kwargs = {})
#   %log1p : Tensor "f32[2, 16, 9, 8][1152, 1, 128, 16]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.log1p.default](args = (%exp,), kwargs = {})
#   %where : Tensor "f32[2, 16, 9, 8][1152, 1, 128, 16]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.where.self](args = (%gt, %arg3_1, %log1p), kwargs = {})
#   %tanh : Tensor "f32[2, 16, 9, 8][1152, 1, 128, 16]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.tanh.default](args = (%where,), kwargs = {})
#   %mul_2 : Tensor "f32[2, 16, 9, 8][1152, 1, 128, 16]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.mul.Tensor](args = (%arg3_1, %tanh), kwargs = {})
#   %_low_memory_max_pool_with_offsets : [num_users=1] = call_function[target=torch.ops.prims._low_memory_max_pool_with_offsets.default](args = (%mul_2, [3, 3], [2, 2], [1, 1], [1, 1], False), kwargs = {})
#   %getitem : Tensor "f32[2, 16, 5, 4][320, 1, 64, 16]cuda:0"[num_users=1] = call_function[target=operator.getitem](args = (%_low_memory_max_pool_with_offsets, 0), kwargs = {})
#   return %getitem
triton_poi_fused_max_pool2d_with_indices_mish_0 = async_compile.triton('triton_poi_fused_max_pool2d_with_indices_mish_0', '''
import triton
import triton.language as tl

from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
from torch._inductor.runtime.hints import AutotuneHint, ReductionHint, TileHint, DeviceProperties
triton_helpers.set_driver_to_gpu()

@triton_heuristics.pointwise(
    size_hints={'x': 1024}, 
    filename=__file__,
    triton_meta={'signature': {'in_ptr0': '*fp32', 'out_ptr0': '*fp32', 'xnumel': 'i32', 'XBLOCK': 'constexpr'}, 'device': DeviceProperties(type='cuda', index=0, multi_processor_count=132, cc=90, major=9, regs_per_multiprocessor=65536, max_threads_per_multi_processor=2048, max_threads_per_block=1024, warp_size=32), 'constants': {}, 'native_matmul': False, 'enable_fp_fusion': True, 'launch_pdl': False, 'disable_ftz': False, 'configs': [{(0,): [['tt.divisibility', 16]], (1,): [['tt.divisibility', 16]], (2,): [['tt.divisibility', 16]]}]},
    inductor_meta={'grid_type': 'Grid1D', 'autotune_hints': set(), 'kernel_name': 'triton_poi_fused_max_pool2d_with_indices_mish_0', 'mutated_arg_names': [], 'optimize_mem': True, 'no_x_dim': False, 'atomic_add_found': False, 'num_load': 9, 'num_store': 1, 'num_reduction': 0, 'backend_hash': '91D1D1166449D9E2EB66EB9770C9E2C3B0FEB787341F27FEB4D3F0338DA50336', 'assert_indirect_indexing': True, 'autotune_local_cache': True, 'autotune_pointwise': True, 'autotune_remote_cache': None, 'force_disable_caches': False, 'dynamic_scale_rblock': True, 'max_autotune': False, 'max_autotune_pointwise': False, 'min_split_scan_rblock': 256, 'spill_threshold': 16, 'store_cubin': False, 'deterministic': False, 'force_filter_reduction_configs': False, 'mix_order_reduction_allow_multi_stages': False, 'are_deterministic_algorithms_enabled': False, 'tiling_scores': {'x': 28160}},
    min_elem_per_thread=0
)
@triton.jit
def triton_poi_fused_max_pool2d_with_indices_mish_0(in_ptr0, out_ptr0, xnumel, XBLOCK : tl.constexpr):
    xnumel = 640
    xoffset = tl.program_id(0) * XBLOCK
    xindex = xoffset + tl.arange(0, XBLOCK)[:]
    xmask = xindex < xnumel
    x2 = ((xindex // 64) % 5)
    x1 = ((xindex // 16) % 4)
    x0 = (xindex % 16)
    x3 = xindex // 320
    x6 = xindex
    tmp0 = (-1) + 2*x2
    tmp1 = tl.full([1], 0, tl.int64)
    tmp2 = tmp0 >= tmp1
    tmp3 = tl.full([1], 9, tl.int64)
    tmp4 = tmp0 < tmp3
    tmp5 = tmp2 & tmp4
    tmp6 = (-1) + 2*x1
    tmp7 = tmp6 >= tmp1
    tmp8 = tl.full([1], 8, tl.int64)
    tmp9 = tmp6 < tmp8
    tmp10 = tmp7 & tmp9
    tmp11 = tmp5 & tmp10
    tmp12 = tl.load(in_ptr0 + ((-144) + x0 + 32*x1 + 256*x2 + 1152*x3), tmp11 & xmask, other=0.0)
    tmp13 = tl.full([1], 20.0, tl.float32)
    tmp14 = tmp12 > tmp13
    tmp15 = libdevice.exp(tmp12)
    tmp16 = libdevice.log1p(tmp15)
    tmp17 = tl.where(tmp14, tmp12, tmp16)
    tmp18 = libdevice.tanh(tmp17)
    tmp19 = tmp12 * tmp18
    tmp20 = tl.full(tmp19.shape, float("-inf"), tmp19.dtype)
    tmp21 = tl.where(tmp11, tmp19, tmp20)
    tmp22 = 2*x1
    tmp23 = tmp22 >= tmp1
    tmp24 = tmp22 < tmp8
    tmp25 = tmp23 & tmp24
    tmp26 = tmp5 & tmp25
    tmp27 = tl.load(in_ptr0 + ((-128) + x0 + 32*x1 + 256*x2 + 1152*x3), tmp26 & xmask, other=0.0)
    tmp28 = tl.full([1], 20.0, tl.float32)
    tmp29 = tmp27 > tmp28
    tmp30 = libdevice.exp(tmp27)
    tmp31 = libdevice.log1p(tmp30)
    tmp32 = tl.where(tmp29, tmp27, tmp31)
    tmp33 = libdevice.tanh(tmp32)
    tmp34 = tmp27 * tmp33
    tmp35 = tl.full(tmp34.shape, float("-inf"), tmp34.dtype)
    tmp36 = tl.where(tmp26, tmp34, tmp35)
    tmp37 = triton_helpers.maximum(tmp21, tmp36)
    tmp38 = 1 + 2*x1
    tmp39 = tmp38 >= tmp1
    tmp40 = tmp38 < tmp8
    tmp41 = tmp39 & tmp40
    tmp42 = tmp5 & tmp41
    tmp43 = tl.load(in_ptr0 + ((-112) + x0 + 32*x1 + 256*x2 + 1152*x3), tmp42 & xmask, other=0.0)
    tmp44 = tl.full([1], 20.0, tl.float32)
    tmp45 = tmp43 > tmp44
    tmp46 = libdevice.exp(tmp43)
    tmp47 = libdevice.log1p(tmp46)
    tmp48 = tl.where(tmp45, tmp43, tmp47)
    tmp49 = libdevice.tanh(tmp48)
    tmp50 = tmp43 * tmp49
    tmp51 = tl.full(tmp50.shape, float("-inf"), tmp50.dtype)
    tmp52 = tl.where(tmp42, tmp50, tmp51)
    tmp53 = triton_helpers.maximum(tmp37, tmp52)
    tmp54 = 2*x2
    tmp55 = tmp54 >= tmp1
    tmp56 = tmp54 < tmp3
    tmp57 = tmp55 & tmp56
    tmp58 = tmp57 & tmp10
    tmp59 = tl.load(in_ptr0 + ((-16) + x0 + 32*x1 + 256*x2 + 1152*x3), tmp58 & xmask, other=0.0)
    tmp60 = tl.full([1], 20.0, tl.float32)
    tmp61 = tmp59 > tmp60
    tmp62 = libdevice.exp(tmp59)
    tmp63 = libdevice.log1p(tmp62)
    tmp64 = tl.where(tmp61, tmp59, tmp63)
    tmp65 = libdevice.tanh(tmp64)
    tmp66 = tmp59 * tmp65
    tmp67 = tl.full(tmp66.shape, float("-inf"), tmp66.dtype)
    tmp68 = tl.where(tmp58, tmp66, tmp67)
    tmp69 = triton_helpers.maximum(tmp53, tmp68)
    tmp70 = tmp57 & tmp25
    tmp71 = tl.load(in_ptr0 + (x0 + 32*x1 + 256*x2 + 1152*x3), tmp70 & xmask, other=0.0)
    tmp72 = tl.full([1], 20.0, tl.float32)
    tmp73 = tmp71 > tmp72
    tmp74 = libdevice.exp(tmp71)
    tmp75 = libdevice.log1p(tmp74)
    tmp76 = tl.where(tmp73, tmp71, tmp75)
    tmp77 = libdevice.tanh(tmp76)
    tmp78 = tmp71 * tmp77
    tmp79 = tl.full(tmp78.shape, float("-inf"), tmp78.dtype)
    tmp80 = tl.where(tmp70, tmp78, tmp79)
    tmp81 = triton_helpers.maximum(tmp69, tmp80)
    tmp82 = tmp57 & tmp41
    tmp83 = tl.load(in_ptr0 + (16 + x0 + 32*x1 + 256*x2 + 1152*x3), tmp82 & xmask, other=0.0)
    tmp84 = tl.full([1], 20.0, tl.float32)
    tmp85 = tmp83 > tmp84
    tmp86 = libdevice.exp(tmp83)
    tmp87 = libdevice.log1p(tmp86)
    tmp88 = tl.where(tmp85, tmp83, tmp87)
    tmp89 = libdevice.tanh(tmp88)
    tmp90 = tmp83 * tmp89
    tmp91 = tl.full(tmp90.shape, float("-inf"), tmp90.dtype)
    tmp92 = tl.where(tmp82, tmp90, tmp91)
    tmp93 = triton_helpers.maximum(tmp81, tmp92)
    tmp94 = 1 + 2*x2
    tmp95 = tmp94 >= tmp1
    tmp96 = tmp94 < tmp3
    tmp97 = tmp95 & tmp96
    tmp98 = tmp97 & tmp10
    tmp99 = tl.load(in_ptr0 + (112 + x0 + 32*x1 + 256*x2 + 1152*x3), tmp98 & xmask, other=0.0)
    tmp100 = tl.full([1], 20.0, tl.float32)
    tmp101 = tmp99 > tmp100
    tmp102 = libdevice.exp(tmp99)
    tmp103 = libdevice.log1p(tmp102)
    tmp104 = tl.where(tmp101, tmp99, tmp103)
    tmp105 = libdevice.tanh(tmp104)
    tmp106 = tmp99 * tmp105
    tmp107 = tl.full(tmp106.shape, float("-inf"), tmp106.dtype)
    tmp108 = tl.where(tmp98, tmp106, tmp107)
    tmp109 = triton_helpers.maximum(tmp93, tmp108)
    tmp110 = tmp97 & tmp25
    tmp111 = tl.load(in_ptr0 + (128 + x0 + 32*x1 + 256*x2 + 1152*x3), tmp110 & xmask, other=0.0)
    tmp112 = tl.full([1], 20.0, tl.float32)
    tmp113 = tmp111 > tmp112
    tmp114 = libdevice.exp(tmp111)
    tmp115 = libdevice.log1p(tmp114)
    tmp116 = tl.where(tmp113, tmp111, tmp115)
    tmp117 = libdevice.tanh(tmp116)
    tmp118 = tmp111 * tmp117
    tmp119 = tl.full(tmp118.shape, float("-inf"), tmp118.dtype)
    tmp120 = tl.where(tmp110, tmp118, tmp119)
    tmp121 = triton_helpers.maximum(tmp109, tmp120)
    tmp122 = tmp97 & tmp41
    tmp123 = tl.load(in_ptr0 + (144 + x0 + 32*x1 + 256*x2 + 1152*x3), tmp122 & xmask, other=0.0)
    tmp124 = tl.full([1], 20.0, tl.float32)
    tmp125 = tmp123 > tmp124
    tmp126 = libdevice.exp(tmp123)
    tmp127 = libdevice.log1p(tmp126)
    tmp128 = tl.where(tmp125, tmp123, tmp127)
    tmp129 = libdevice.tanh(tmp128)
    tmp130 = tmp123 * tmp129
    tmp131 = tl.full(tmp130.shape, float("-inf"), tmp130.dtype)
    tmp132 = tl.where(tmp122, tmp130, tmp131)
    tmp133 = triton_helpers.maximum(tmp121, tmp132)
    tl.store(out_ptr0 + (x6), tmp133, xmask)
''', device_str='cuda')


# kernel path: cqg526t53calkhwsrnkonkipmsbr5vmbxfuvbhuxh5hrv4yzk4uj.py
# Topologically Sorted Source Nodes: [batch_norm, relu], Original ATen: [aten._native_batch_norm_legit_no_training, aten.relu]
# Source node to ATen node mapping:
#   batch_norm => add, mul, mul_1, reciprocal, sqrt, sub, unsqueeze, unsqueeze_1, unsqueeze_2, unsqueeze_3
#   relu => relu
# Graph fragment:
#   %arg0_1 : Tensor "f32[2, 24, 5, 7][840, 1, 168, 24]cuda:0" = PlaceHolder[target=arg0_1]
#   %arg1_1 : Tensor "f32[24][1]cuda:0" = PlaceHolder[target=arg1_1]
#   %arg2_1 : Tensor "f32[24][1]cuda:0" = PlaceHolder[target=arg2_1]
#   %unsqueeze : Tensor "f32[24, 1][1, 1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.unsqueeze.default](args = (%arg1_1, -1), kwargs = {})
#   %unsqueeze_1 : Tensor "f32[24, 1, 1][1, 1, 1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.unsqueeze.default](args = (%unsqueeze, -1), kwargs = {})
#   %sub : Tensor "f32[2, 24, 5, 7][840, 1, 168, 24]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.sub.Tensor](args = (%arg0_1, %unsqueeze_1), kwargs = {})
#   %add : Tensor "f32[24][1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.add.Tensor](args = (%arg2_1, 1e-05), kwargs = {})
#   %sqrt : Tensor "f32[24][1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.sqrt.default](args = (%add,), kwargs = {})
#   %reciprocal : Tensor "f32[24][1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.reciprocal.default](args = (%sqrt,), kwargs = {})
#   %mul : Tensor "f32[24][1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.mul.Tensor](args = (%reciprocal, 1), kwargs = {})
#   %unsqueeze_2 : Tensor "f32[24, 1][1, 1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.unsqueeze.default](args = (%mul, -1), kwargs = {})
#   %unsqueeze_3 : Tensor "f32[24, 1, 1][1, 1, 1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.unsqueeze.default](args = (%unsqueeze_2, -1), kwargs = {})
#   %mul_1 : Tensor "f32[2, 24, 5, 7][840, 1, 168, 24]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.mul.Tensor](args = (%sub, %unsqueeze_3), kwargs = {})
#   %relu : Tensor "f32[2, 24, 5, 7][840, 1, 168, 24]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.relu.default](args = (%mul_1,), kwargs = {})
#   return %relu
triton_poi_fused__native_batch_norm_legit_no_training_relu_1 = async_compile.triton('triton_poi_fused__native_batch_norm_legit_no_training_relu_1', '''
import triton
import triton.language as tl

from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
from torch._inductor.runtime.hints import AutotuneHint, ReductionHint, TileHint, DeviceProperties
triton_helpers.set_driver_to_gpu()

@triton_heuristics.pointwise(
    size_hints={'x': 2048}, 
    filename=__file__,
    triton_meta={'signature': {'in_ptr0': '*fp32', 'in_ptr1': '*fp32', 'in_ptr2': '*fp32', 'out_ptr0': '*fp32', 'xnumel': 'i32', 'XBLOCK': 'constexpr'}, 'device': DeviceProperties(type='cuda', index=0, multi_processor_count=132, cc=90, major=9, regs_per_multiprocessor=65536, max_threads_per_multi_processor=2048, max_threads_per_block=1024, warp_size=32), 'constants': {}, 'native_matmul': False, 'enable_fp_fusion': True, 'launch_pdl': False, 'disable_ftz': False, 'configs': [{(0,): [['tt.divisibility', 16]], (1,): [['tt.divisibility', 16]], (2,): [['tt.divisibility', 16]], (3,): [['tt.divisibility', 16]], (4,): [['tt.divisibility', 16]]}]},
    inductor_meta={'grid_type': 'Grid1D', 'autotune_hints': set(), 'kernel_name': 'triton_poi_fused__native_batch_norm_legit_no_training_relu_1', 'mutated_arg_names': [], 'optimize_mem': True, 'no_x_dim': False, 'atomic_add_found': False, 'num_load': 3, 'num_store': 1, 'num_reduction': 0, 'backend_hash': '91D1D1166449D9E2EB66EB9770C9E2C3B0FEB787341F27FEB4D3F0338DA50336', 'assert_indirect_indexing': True, 'autotune_local_cache': True, 'autotune_pointwise': True, 'autotune_remote_cache': None, 'force_disable_caches': False, 'dynamic_scale_rblock': True, 'max_autotune': False, 'max_autotune_pointwise': False, 'min_split_scan_rblock': 256, 'spill_threshold': 16, 'store_cubin': False, 'deterministic': False, 'force_filter_reduction_configs': False, 'mix_order_reduction_allow_multi_stages': False, 'are_deterministic_algorithms_enabled': False, 'tiling_scores': {'x': 20352}},
    min_elem_per_thread=0
)
@triton.jit
def triton_poi_fused__native_batch_norm_legit_no_training_relu_1(in_ptr0, in_ptr1, in_ptr2, out_ptr0, xnumel, XBLOCK : tl.constexpr):
    xnumel = 1680
    xoffset = tl.program_id(0) * XBLOCK
    xindex = xoffset + tl.arange(0, XBLOCK)[:]
    xmask = xindex < xnumel
    x2 = xindex
    x0 = (xindex % 24)
    tmp0 = tl.load(in_ptr0 + (x2), xmask)
    tmp1 = tl.load(in_ptr1 + (x0), xmask, eviction_policy='evict_last')
    tmp3 = tl.load(in_ptr2 + (x0), xmask, eviction_policy='evict_last')
    tmp2 = tmp0 - tmp1
    tmp4 = tl.full([1], 1e-05, tl.float32)
    tmp5 = tmp3 + tmp4
    tmp6 = tl.sqrt_rn(tmp5)
    tmp7 = tl.full([1], 1, tl.int32)
    tmp8 = (tmp7 / tmp6)
    tmp9 = tl.full([1], 1.0, tl.float32)
    tmp10 = tmp8 * tmp9
    tmp11 = tmp2 * tmp10
    tmp12 = tl.full([1], 0, tl.int32)
    tmp13 = triton_helpers.maximum(tmp12, tmp11)
    tl.store(out_ptr0 + (x2), tmp13, xmask)
''', device_str='cuda')


# kernel path: cud2nps3go3kdqdezamvto4wt2cgkq2muewma5ypaopt2y6minba.py
# Topologically Sorted Source Nodes: [getitem, add, contiguous], Original ATen: [aten.unsqueeze, aten.add, aten.clone]
# Source node to ATen node mapping:
#   add => add_1
#   contiguous => clone
#   getitem => unsqueeze_4, unsqueeze_5
# Graph fragment:
#   %arg5_1 : Tensor "f32[3, 40, 6, 5][1200, 1, 200, 40]cuda:0" = PlaceHolder[target=arg5_1]
#   %arg4_1 : Tensor "f32[40][1]cuda:0" = PlaceHolder[target=arg4_1]
#   %unsqueeze_4 : Tensor "f32[40, 1][1, 1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.unsqueeze.default](args = (%arg4_1, 1), kwargs = {})
#   %unsqueeze_5 : Tensor "f32[40, 1, 1][1, 1, 1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.unsqueeze.default](args = (%unsqueeze_4, 2), kwargs = {})
#   %add_1 : Tensor "f32[3, 40, 6, 5][1200, 1, 200, 40]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.add.Tensor](args = (%arg5_1, %unsqueeze_5), kwargs = {})
#   %clone : Tensor "f32[3, 40, 6, 5][1200, 30, 5, 1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.clone.default](args = (%add_1,), kwargs = {memory_format: torch.contiguous_format})
#   return %clone
triton_poi_fused_add_clone_unsqueeze_2 = async_compile.triton('triton_poi_fused_add_clone_unsqueeze_2', '''
import triton
import triton.language as tl

from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
from torch._inductor.runtime.hints import AutotuneHint, ReductionHint, TileHint, DeviceProperties
triton_helpers.set_driver_to_gpu()

@triton_heuristics.pointwise(
    size_hints={'y': 128, 'x': 32}, tile_hint=TileHint.DEFAULT,
    filename=__file__,
    triton_meta={'signature': {'in_ptr0': '*fp32', 'in_ptr1': '*fp32', 'out_ptr0': '*fp32', 'ynumel': 'i32', 'xnumel': 'i32', 'YBLOCK': 'constexpr', 'XBLOCK': 'constexpr'}, 'device': DeviceProperties(type='cuda', index=0, multi_processor_count=132, cc=90, major=9, regs_per_multiprocessor=65536, max_threads_per_multi_processor=2048, max_threads_per_block=1024, warp_size=32), 'constants': {}, 'native_matmul': False, 'enable_fp_fusion': True, 'launch_pdl': False, 'disable_ftz': False, 'configs': [{(0,): [['tt.divisibility', 16]], (1,): [['tt.divisibility', 16]], (2,): [['tt.divisibility', 16]]}]},
    inductor_meta={'grid_type': 'Grid2D', 'autotune_hints': set(), 'kernel_name': 'triton_poi_fused_add_clone_unsqueeze_2', 'mutated_arg_names': [], 'optimize_mem': True, 'no_x_dim': False, 'atomic_add_found': False, 'num_load': 2, 'num_store': 1, 'num_reduction': 0, 'backend_hash': '91D1D1166449D9E2EB66EB9770C9E2C3B0FEB787341F27FEB4D3F0338DA50336', 'assert_indirect_indexing': True, 'autotune_local_cache': True, 'autotune_pointwise': True, 'autotune_remote_cache': None, 'force_disable_caches': False, 'dynamic_scale_rblock': True, 'max_autotune': False, 'max_autotune_pointwise': False, 'min_split_scan_rblock': 256, 'spill_threshold': 16, 'store_cubin': False, 'deterministic': False, 'force_filter_reduction_configs': False, 'mix_order_reduction_allow_multi_stages': False, 'are_deterministic_algorithms_enabled': False, 'tiling_scores': {'y': 14560, 'x': 28800}},
    min_elem_per_thread=0
)
@triton.jit
def triton_poi_fused_add_clone_unsqueeze_2(in_ptr0, in_ptr1, out_ptr0, ynumel, xnumel, YBLOCK : tl.constexpr, XBLOCK : tl.constexpr):
    ynumel = 120
    xnumel = 30
    yoffset = tl.program_id(1) * YBLOCK
    yindex = yoffset + tl.arange(0, YBLOCK)[:, None]
    ymask = yindex < ynumel
    xoffset = tl.program_id(0) * XBLOCK
    xindex = xoffset + tl.arange(0, XBLOCK)[None, :]
    xmask = xindex < xnumel
    x2 = xindex
    y0 = (yindex % 40)
    y1 = yindex // 40
    y3 = yindex
    tmp0 = tl.load(in_ptr0 + (y0 + 40*x2 + 1200*y1), xmask & ymask, eviction_policy='evict_last')
    tmp1 = tl.load(in_ptr1 + (y0), ymask, eviction_policy='evict_last')
    tmp2 = tmp0 + tmp1
    tl.store(out_ptr0 + (x2 + 30*y3), tmp2, xmask & ymask)
''', device_str='cuda')


# kernel path: ctsbp3b6pylp73djgwkbvzdsofyetrxbkat7kbhcfouviad3ja2v.py
# Topologically Sorted Source Nodes: [contiguous_1], Original ATen: [aten.clone]
# Source node to ATen node mapping:
#   contiguous_1 => clone_1
# Graph fragment:
#   %arg6_1 : Tensor "f32[2, 3, 9, 11][297, 99, 11, 1]cuda:0" = PlaceHolder[target=arg6_1]
#   %clone_1 : Tensor "f32[2, 3, 9, 11][297, 1, 33, 3]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.clone.default](args = (%arg6_1,), kwargs = {memory_format: torch.channels_last})
#   return %clone_1
triton_poi_fused_clone_3 = async_compile.triton('triton_poi_fused_clone_3', '''
import triton
import triton.language as tl

from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
from torch._inductor.runtime.hints import AutotuneHint, ReductionHint, TileHint, DeviceProperties
triton_helpers.set_driver_to_gpu()

@triton_heuristics.pointwise(
    size_hints={'y': 8, 'x': 128}, tile_hint=TileHint.SQUARE,
    filename=__file__,
    triton_meta={'signature': {'in_ptr0': '*fp32', 'out_ptr0': '*fp32', 'ynumel': 'i32', 'xnumel': 'i32', 'YBLOCK': 'constexpr', 'XBLOCK': 'constexpr'}, 'device': DeviceProperties(type='cuda', index=0, multi_processor_count=132, cc=90, major=9, regs_per_multiprocessor=65536, max_threads_per_multi_processor=2048, max_threads_per_block=1024, warp_size=32), 'constants': {}, 'native_matmul': False, 'enable_fp_fusion': True, 'launch_pdl': False, 'disable_ftz': False, 'configs': [{(0,): [['tt.divisibility', 16]], (1,): [['tt.divisibility', 16]]}]},
    inductor_meta={'grid_type': 'Grid2D', 'autotune_hints': set(), 'kernel_name': 'triton_poi_fused_clone_3', 'mutated_arg_names': [], 'optimize_mem': True, 'no_x_dim': False, 'atomic_add_found': False, 'num_load': 1, 'num_store': 1, 'num_reduction': 0, 'backend_hash': '91D1D1166449D9E2EB66EB9770C9E2C3B0FEB787341F27FEB4D3F0338DA50336', 'assert_indirect_indexing': True, 'autotune_local_cache': True, 'autotune_pointwise': True, 'autotune_remote_cache': None, 'force_disable_caches': False, 'dynamic_scale_rblock': True, 'max_autotune': False, 'max_autotune_pointwise': False, 'min_split_scan_rblock': 256, 'spill_threshold': 16, 'store_cubin': False, 'deterministic': False, 'force_filter_reduction_configs': False, 'mix_order_reduction_allow_multi_stages': False, 'are_deterministic_algorithms_enabled': False, 'tiling_scores': {'y': 3564, 'x': 2376}},
    min_elem_per_thread=0
)
@triton.jit
def triton_poi_fused_clone_3(in_ptr0, out_ptr0, ynumel, xnumel, YBLOCK : tl.constexpr, XBLOCK : tl.constexpr):
    ynumel = 6
    xnumel = 99
    yoffset = tl.program_id(1) * YBLOCK
    yindex = yoffset + tl.arange(0, YBLOCK)[:, None]
    ymask = yindex < ynumel
    xoffset = tl.program_id(0) * XBLOCK
    xindex = xoffset + tl.arange(0, XBLOCK)[None, :]
    xmask = xindex < xnumel
    x2 = xindex
    y3 = yindex
    y0 = (yindex % 3)
    y1 = yindex // 3
    tmp0 = tl.load(in_ptr0 + (x2 + 99*y3), xmask & ymask, eviction_policy='evict_last')
    tl.store(out_ptr0 + (y0 + 3*x2 + 297*y1), tmp0, xmask & ymask)
''', device_str='cuda')


async_compile.wait(globals())
del async_compile

class Runner:
    def __init__(self, partitions):
        self.partitions = partitions

    def recursively_apply_fns(self, fns):
        new_callables = []
        for fn, c in zip(fns, self.partitions):
            new_callables.append(fn(c))
        self.partitions = new_callables

    def call(self, args):
        arg0_1, arg1_1, arg2_1, arg3_1, arg4_1, arg5_1, arg6_1 = args
        args.clear()
        assert_size_stride(arg0_1, (2, 24, 5, 7), (840, 1, 168, 24))
        assert_size_stride(arg1_1, (24, ), (1, ))
        assert_size_stride(arg2_1, (24, ), (1, ))
        assert_size_stride(arg3_1, (2, 16, 9, 8), (1152, 1, 128, 16))
        assert_size_stride(arg4_1, (40, ), (1, ))
        assert_size_stride(arg5_1, (3, 40, 6, 5), (1200, 1, 200, 40))
        assert_size_stride(arg6_1, (2, 3, 9, 11), (297, 99, 11, 1))
        with torch.cuda._DeviceGuard(0):
            torch.cuda.set_device(0)
            buf0 = empty_strided_cuda((2, 16, 5, 4), (320, 1, 64, 16), torch.float32)
            # Topologically Sorted Source Nodes: [mish, max_pool2d], Original ATen: [aten.mish, aten.max_pool2d_with_indices]
            stream0 = get_raw_stream(0)
            triton_poi_fused_max_pool2d_with_indices_mish_0.run(arg3_1, buf0, 640, stream=stream0)
            del arg3_1
            buf1 = empty_strided_cuda((2, 24, 5, 7), (840, 1, 168, 24), torch.float32)
            # Topologically Sorted Source Nodes: [batch_norm, relu], Original ATen: [aten._native_batch_norm_legit_no_training, aten.relu]
            stream0 = get_raw_stream(0)
            triton_poi_fused__native_batch_norm_legit_no_training_relu_1.run(arg0_1, arg1_1, arg2_1, buf1, 1680, stream=stream0)
            del arg0_1
            del arg1_1
            del arg2_1
            buf2 = empty_strided_cuda((3, 40, 6, 5), (1200, 30, 5, 1), torch.float32)
            # Topologically Sorted Source Nodes: [getitem, add, contiguous], Original ATen: [aten.unsqueeze, aten.add, aten.clone]
            stream0 = get_raw_stream(0)
            triton_poi_fused_add_clone_unsqueeze_2.run(arg5_1, arg4_1, buf2, 120, 30, stream=stream0)
            del arg4_1
            del arg5_1
            buf3 = empty_strided_cuda((2, 3, 9, 11), (297, 1, 33, 3), torch.float32)
            # Topologically Sorted Source Nodes: [contiguous_1], Original ATen: [aten.clone]
            stream0 = get_raw_stream(0)
            triton_poi_fused_clone_3.run(arg6_1, buf3, 6, 99, stream=stream0)
            del arg6_1
        return (buf1, buf0, buf2, buf3, )

runner = Runner(partitions=[])
call = runner.call
recursively_apply_fns = runner.recursively_apply_fns


def get_args():
    from torch._dynamo.testing import rand_strided
    arg0_1 = rand_strided((2, 24, 5, 7), (840, 1, 168, 24), device='cuda:0', dtype=torch.float32)
    arg1_1 = rand_strided((24, ), (1, ), device='cuda:0', dtype=torch.float32)
    arg2_1 = rand_strided((24, ), (1, ), device='cuda:0', dtype=torch.float32)
    arg3_1 = rand_strided((2, 16, 9, 8), (1152, 1, 128, 16), device='cuda:0', dtype=torch.float32)
    arg4_1 = rand_strided((40, ), (1, ), device='cuda:0', dtype=torch.float32)
    arg5_1 = rand_strided((3, 40, 6, 5), (1200, 1, 200, 40), device='cuda:0', dtype=torch.float32)
    arg6_1 = rand_strided((2, 3, 9, 11), (297, 99, 11, 1), device='cuda:0', dtype=torch.float32)
    return [arg0_1, arg1_1, arg2_1, arg3_1, arg4_1, arg5_1, arg6_1]


def benchmark_compiled_module(args, times=10, repeat=10):
    from torch._inductor.utils import print_performance
    fn = lambda: call(list(args))
    return print_performance(fn, times=times, repeat=repeat)


if __name__ == "__main__":
    from torch._inductor.wrapper_benchmark import compiled_module_main
    args = get_args()
    compiled_module_main('None', lambda times, repeat: benchmark_compiled_module(args, times=times, repeat=repeat))
