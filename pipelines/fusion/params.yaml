# The fusion study, at sizes that suit the phantom. See docs/studies/fusion.md.
models:
  fusion:
    dataset: phantom
    task: classification
    target: covid
    where: {modality: [tongue, xray]}
    case: [patient_id, visit]
    recipe: models/fusion.py
    upstream: none
    hyper: {steps: 10, model: {size: 64}}

study:
  models: [fusion]
  modality: tongue
  label_noise: 0.1
  # The demo downloads from the Hugging Face hub alone, which lacks torchvision's two networks.
  # Remove `pretrained: false` to fetch their ImageNet weights.
  backbones:
    AlexNet (random start): {pretrained: false, model: {encoder: alexnet}}
    GoogLeNet (random start): {pretrained: false, model: {encoder: googlenet}}
    VGG16: {model: {encoder: vgg16.tv_in1k}}
    ResNet-18: {model: {encoder: resnet18.a1_in1k}}
    ResNet-50: {model: {encoder: resnet50.a1_in1k}}
    DenseNet-121: {model: {encoder: densenet121.ra_in1k}}
