"""The papillae paper's U-Net for papillae: patches at full resolution, and its clean-up.

Its distances in pixels suit 18-megapixel photos. The stride of the window is our choice.
"""

_base_ = "unet_tongue.py"

heavy_background = dict(_delete_=True, between_objects=15)
clean_up = "erode_and_filter"

model = dict(
    decode_head=dict(loss_decode=dict(heavy_weight=10)),
    test_cfg=dict(mode="slide", crop_size=(384, 576), stride=(192, 288)),
)
