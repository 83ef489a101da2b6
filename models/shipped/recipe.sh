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
    train "$@"
    cp "runs/$1/weights.safetensors" "models/shipped/$1.safetensors"
}

from() {
    echo "--weights=runs/$1/weights.safetensors"
}

# The second run narrows the gate's reach, until a hot pixel no longer moves distant readings.
train wide-reach eirsr-t-opt --steps 70000 --set reach=0.1 --optimiser adam --edges 0
train narrow-reach eirsr-t-opt "$(from wide-reach)" --set reach=0.005 --optimiser adam --edges 0 \
    --steps 8000 --learning-rate 0.0007 --seed 1
train common eirsr-t-opt "$(from narrow-reach)" --edges 0 \
    --steps 6000 --learning-rate 0.002 --seed 2
ship eirsr-t-opt-x2 eirsr-t-opt "$(from common)" --edges 0 \
    --steps 1200 --patch 96 --batch 8 --learning-rate 0.0005 --seed 4
train clean-up eirsr-t-opt "$(from common)" --edges 0 \
    --steps 8000 --patch 32 --learning-rate 0.003 --generated 0.35 \
    --set faithful=0 --noisy 0.85 --control 4
ship eirsr-t-opt-x2-enhance eirsr-t-opt "$(from clean-up)" --edges 0 \
    --steps 6000 --learning-rate 0.002 --generated 0.35 --noisy 0.85 --control 2 --seed 1

ship piunet-opt-x2 piunet-opt --steps 26000 --learning-rate 0.003 --generated 0.25 --zoomed 0.25 \
    --grainy 0.3 --share deervision=0.2 --share thermitage=0.7 --share thermal-parser=1.5

for peer in abpn ecbsr-m4c16 quicksrnet-s; do
    ship "$peer-x2" "$peer" --steps 20000 --patch 32 --batch 8 --optimiser adam --edges 0
done

for scale in 3 4; do
    ship "eirsr-t-opt-x$scale" eirsr-t-opt "$(from common)" --scale "$scale" \
        --steps 7000 --patch 32 --batch 12 --learning-rate 0.003
    ship "ecbsr-m4c16-x$scale" ecbsr-m4c16 "$(from ecbsr-m4c16-x2)" --scale "$scale" \
        --steps 7000 --patch 32 --batch 12 --learning-rate 0.001
done

irsr build eirsr-t-opt --weights runs/eirsr-t-opt-x2/weights.safetensors \
    -o runtime/bundles/eirsr-t-opt-x2.irsr
