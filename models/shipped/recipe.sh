#!/bin/sh
# Trains the shipped weights, and builds the shipped bundles from them. From the checkout's root:
#
#     uv run models/shipped/recipe.sh DATA_DIR [PART...]
#
# DATA_DIR holds the sources that docs/training.md credits. Each part is a function below. They
# need one core each, and `scales` and `faithful` start from `enhance`. A stopped part resumes.
set -eu
data=$1
shift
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

# The same scenes and cameras for eirsr-t-opt and for the ABPN that it is compared with.
cameras="--batch 8 --generated 0.12 --edges 0.01 --zoomed 0.1 --share hit-uav=0.7"
# A short last run sees more faint points, which a network is otherwise quick to take for noise.
ending="--steps 1500 --learning-rate 0.0001 --points 0.14 --sharp 0.06 --seed 1"

enhance() {
    train enhance-start eirsr-t-opt $cameras --patch 64 --bfloat16 --steps 50000 --learning-rate 0.003
    ship eirsr-t-opt-x2 eirsr-t-opt "$(from enhance-start)" $cameras --patch 64 --bfloat16 $ending
}

scales() {
    for scale in 3 4; do
        ship "eirsr-t-opt-x$scale" eirsr-t-opt "$(from eirsr-t-opt-x2)" --scale "$scale" \
            $cameras --patch 64 --bfloat16 --steps 4000 --learning-rate 0.0015
    done
}

abpn() {
    # Its layers carry the whole picture, which bfloat16 would round.
    train abpn-start abpn $cameras --patch 48 --steps 50000
    ship abpn-x2-enhance abpn "$(from abpn-start)" $cameras --patch 48 $ending
}

faithful() {
    pooled="--set faithful=1 --bfloat16 --generated 0.2 --edges 0.005 --zoomed 0.1 --share hit-uav=0.5"
    ship eirsr-t-opt-x2-faithful eirsr-t-opt "$(from enhance-start)" $pooled \
        --batch 6 --patch 96 --steps 18000 --learning-rate 0.002
    for scale in 3 4; do
        ship "eirsr-t-opt-x$scale-faithful" eirsr-t-opt "$(from eirsr-t-opt-x2-faithful)" \
            --scale "$scale" $pooled --batch 8 --patch 48 --steps 3000 --learning-rate 0.0015
    done
}

bursts() {
    bursts="--batch 8 --patch 64 --weight-decay 0.03 --generated 0.12 --zoomed 0.15"
    bursts="$bursts --grainy 0.2 --share hit-uav=0.6"
    train bursts-start piunet-opt $bursts --bfloat16 --steps 45000 --learning-rate 0.003
    # Later runs see more sharp bursts, whose aliasing takes longer to learn than blur does.
    bursts="$bursts --points 0.1 --grainy 0.35 --share thermal-parser=1.5"
    train bursts-sharp piunet-opt "$(from bursts-start)" $bursts --bfloat16 \
        --steps 14000 --learning-rate 0.0012 --sharp 0.72 --seed 1
    ship piunet-opt-x2 piunet-opt "$(from bursts-sharp)" $bursts \
        --steps 24000 --learning-rate 0.0012 --sharp 0.58 --seed 2
}

peers() {
    for peer in abpn ecbsr-m4c16 quicksrnet-s; do
        ship "$peer-x2" "$peer" --degradation pool \
            --steps 20000 --patch 32 --batch 8 --optimiser adam --edges 0
    done
    for scale in 3 4; do
        ship "ecbsr-m4c16-x$scale" ecbsr-m4c16 "$(from ecbsr-m4c16-x2)" --scale "$scale" \
            --degradation pool --steps 7000 --patch 32 --batch 12 --learning-rate 0.001
    done
}

bundles() {
    for weights in models/shipped/eirsr-t-opt-*.safetensors models/shipped/piunet-opt-*.safetensors; do
        name=$(basename "$weights" .safetensors)
        sizes=
        if [ "$name" = eirsr-t-opt-x2 ]; then  # the default. Its first size is its main one.
            sizes=$(printf ' --size %s' 640x512 160x120 256x192 320x256 384x288 1280x1024)
        fi
        irsr build "${name%-x[234]*}" --weights "$weights" $sizes -o "runtime/bundles/$name.irsr"
    done
}

for part in ${*:-enhance scales faithful abpn bursts peers bundles}; do
    "$part"
done
