#!/bin/sh
# Trains the shipped weights, and rebuilds the default bundle from them. From the checkout's root:
#
#     uv run models/shipped/recipe.sh DATA_DIR
#
# DATA_DIR holds the sources that docs/training.md credits, and deervision, which is too flat to use.
set -eu
data=$1
export OMP_NUM_THREADS=1

ship() {
    model=$1
    shift
    irsr train "$model" "$data" -o "runs/$model" --device cpu \
        --share deervision=0 --share thermitage=0.5 --share thermal-parser=1.2 "$@"
    cp "runs/$model/weights.safetensors" "models/shipped/$model-x2.safetensors"
}

ship eirsr-t-opt --steps 70000
ship piunet-opt --steps 20000
for peer in abpn ecbsr-m4c16 quicksrnet-s; do
    ship "$peer" --steps 20000 --patch 32 --batch 8
done
irsr build eirsr-t-opt --weights runs/eirsr-t-opt/weights.safetensors \
    -o runtime/bundles/eirsr-t-opt-x2.irsr
