"""A generated /proc, /sys and /dev of an RK3588 board, in the kernel's own line formats."""

NPU, DDR = "sys/class/devfreq/fdab0000.npu", "sys/class/devfreq/dmc"
CPU = "sys/devices/system/cpu/cpufreq/policy4"

BARE = {
    "proc/device-tree/compatible": "radxa,rock-5b\0rockchip,rk3588\0",
    "sys/class/drm/renderD128/device/uevent": "DRIVER=rockchip-drm\n",
    "sys/class/drm/renderD129/device/uevent": "DRIVER=RKNPU\nOF_NAME=npu\n",
    "sys/class/drm/card0/device/uevent": "DRIVER=rockchip-drm\n",
    "sys/class/drm/card1/device/uevent": "DRIVER=RKNPU\nOF_NAME=npu\n",
    "dev/dri/renderD129": "",
    "dev/dri/card1": "",
    # The USB-PD contract: 12 V and 1.5 A, whatever the board draws.
    "sys/class/hwmon/hwmon0/name": "tcpm_source_psy_4_0022\n",
    "sys/class/hwmon/hwmon0/in0_input": "12000\n",
    "sys/class/hwmon/hwmon0/curr1_input": "1500\n",
}
SENSORS = {
    "proc/meminfo": "MemTotal:        7919732 kB\nMemAvailable:    7000000 kB\n",
    "sys/kernel/debug/rknpu/version": "RKNPU driver: v0.9.8\n",
    "sys/kernel/debug/rknpu/load": "NPU load:  Core0:  0%, Core1:  0%, Core2:  0%,\n",
    "sys/class/hwmon/hwmon3/name": "ina226\n",
    "sys/class/hwmon/hwmon3/power1_input": "2000000\n",
    f"{NPU}/governor": "rknpu_ondemand\n",
    f"{NPU}/available_frequencies": "300000000 900000000 1000000000\n",
    f"{NPU}/cur_freq": "1000000000\n",
    f"{NPU}/load": "100@1000000000Hz\n",
    f"{NPU}/userspace/set_freq": "",
    f"{DDR}/governor": "dmc_ondemand\n",
    f"{DDR}/available_frequencies": "528000000 1068000000 1560000000 2112000000\n",
    f"{DDR}/cur_freq": "2112000000\n",
    f"{DDR}/load": "3@528000000Hz\n",
    f"{DDR}/userspace/set_freq": "",
    f"{CPU}/scaling_governor": "schedutil\n",
    f"{CPU}/scaling_available_frequencies": "408000 1800000 2352000 \n",
    f"{CPU}/scaling_cur_freq": "2352000\n",
    "sys/class/thermal/thermal_zone6/type": "npu-thermal\n",
    "sys/class/thermal/thermal_zone6/temp": "41615\n",
    "sys/class/thermal/cooling_device0/type": "pwm-fan\n",
    "sys/class/thermal/cooling_device0/cur_state": "3\n",
    "sys/class/thermal/cooling_device4/type": "devfreq-fdab0000.npu\n",
    "sys/class/thermal/cooling_device4/cur_state": "0\n",
}
#: What changes while the NPU works: 3.5 W, 6,504.96 MB/s and 51.2 MB more than when idle.
LOADED = {
    "proc/meminfo": "MemTotal:        7919732 kB\nMemAvailable:    6950000 kB\n",
    "sys/kernel/debug/rknpu/load": "NPU load:  Core0: 67%, Core1:  0%, Core2:  0%,\n",
    "sys/class/hwmon/hwmon3/power1_input": "5500000\n",
    f"{DDR}/load": "20@2112000000Hz\n",
    "sys/class/thermal/thermal_zone6/temp": "63769\n",
}


def write_tree(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(text)
        path.with_suffix(".new").replace(path)  # as in sysfs, a reader never sees half a value
    return root
