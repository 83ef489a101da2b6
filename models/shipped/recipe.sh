#!/bin/sh
# Trains the shipped weights, and rebuilds the default bundle from them. From the checkout's root:
#
#     uv run models/shipped/recipe.sh DATA_DIR
#
# DATA_DIR holds the sources that docs/training.md credits.
set -eu
data=$1
export OMP_NUM_THREADS=1

train() {
    run=$1 model=$2
    shift 2
    irsr train "$model" "$data" -o "runs/$run" --device cpu \
        --share deervision=0 --share thermitage=0.5 --share thermal-parser=1.2 "$@"  # later shares win
}

ship() {
    train "$1" "$@"
    cp "runs/$1/weights.safetensors" "models/shipped/$1-x2.safetensors"
}

# The second run narrows the gate's reach, until a hot pixel no longer moves distant readings.
train wide-reach eirsr-t-opt --steps 70000 --set reach=0.1
ship eirsr-t-opt --weights runs/wide-reach/weights.safetensors --set reach=0.005 \
    --steps 8000 --learning-rate 0.0007 --seed 1
ship piunet-opt --steps 9000 --learning-rate 0.003 --generated 0.25 --zoomed 0.25 --grainy 0.3 \
    --share deervision=0.2 --share thermitage=0.7 --share thermal-parser=1.5
for peer in abpn ecbsr-m4c16 quicksrnet-s; do
    ship "$peer" --steps 20000 --patch 32 --batch 8
done
irsr build eirsr-t-opt --weights runs/eirsr-t-opt/weights.safetensors \
    -o runtime/bundles/eirsr-t-opt-x2.irsr
