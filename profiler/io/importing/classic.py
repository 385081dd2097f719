"""The pieces that classic CK's strings share, under the names that `tiles.py` reads."""

TILE = "block_size tile_m tile_n tile_k"
INSTRUCTION = "warp_tile_m warp_tile_n repeat_m repeat_n"
SHUFFLE = "shuffle_m shuffle_n"
BLOCK_PIPELINE = "BlkGemmPipelineScheduler:scheduler BlkGemmPipelineVersion:pipeline"
TRANSFERS = (
    "copies copies copies copies vector_size_a lds_vector_a lds_pad_a "
    "copies copies copies copies vector_size_b lds_vector_b lds_pad_b "
    f"{SHUFFLE} copies vector_size_c"
)
UNIVERSAL = (
    " BlkSize: {block_size}, BlkTile: {tile_m}x{tile_n}x{tile_k}, "
    "WaveTile: {warp_tile_m}x{warp_tile_n}, WaveMap: {repeat_m}x{repeat_n}, "
    "VmemReadVec: {vector_size_a}x{vector_size_b}, BlkGemmPipelineScheduler: {scheduler}, "
    "BlkGemmPipelineVersion: {pipeline}, BlkGemmPipelinePrefetchStages: {prefetch_stages}"
)
