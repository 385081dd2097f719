# The convolutions of one training step of ResNeXt-50 32x4d: fp16, channels last, batch 128.
problems:
  - name: layer1 grouped 3x3
    count: 3
    command: convfp16 -n 128 -I NHWC -g 32 -c 128 -k 128 -H 56 -W 56 -y 3 -x 3 -u 1 -v 1 -p 1 -q 1
  - name: layer2.0 grouped 3x3
    command: convfp16 -n 128 -I NHWC -g 32 -c 256 -k 256 -H 56 -W 56 -y 3 -x 3 -u 2 -v 2 -p 1 -q 1
  - name: layer2 grouped 3x3
    count: 3
    command: convfp16 -n 128 -I NHWC -g 32 -c 256 -k 256 -H 28 -W 28 -y 3 -x 3 -u 1 -v 1 -p 1 -q 1
  - name: layer3.0 grouped 3x3
    command: convfp16 -n 128 -I NHWC -g 32 -c 512 -k 512 -H 28 -W 28 -y 3 -x 3 -u 2 -v 2 -p 1 -q 1
  - name: layer3 grouped 3x3
    count: 5
    command: convfp16 -n 128 -I NHWC -g 32 -c 512 -k 512 -H 14 -W 14 -y 3 -x 3 -u 1 -v 1 -p 1 -q 1
  - name: layer4.0 grouped 3x3
    command: convfp16 -n 128 -I NHWC -g 32 -c 1024 -k 1024 -H 14 -W 14 -y 3 -x 3 -u 2 -v 2 -p 1 -q 1
  - name: layer4 grouped 3x3
    count: 2
    command: convfp16 -n 128 -I NHWC -g 32 -c 1024 -k 1024 -H 7 -W 7 -y 3 -x 3 -u 1 -v 1 -p 1 -q 1
  - name: stem
    command: convfp16 -n 128 -I NHWC -g 1 -c 3 -k 64 -H 224 -W 224 -y 7 -x 7 -u 2 -v 2 -p 3 -q 3 -F 5
  - name: layer1.0 reduce
    command: convfp16 -n 128 -I NHWC -g 1 -c 64 -k 128 -H 56 -W 56 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer1 expand
    count: 3
    command: convfp16 -n 128 -I NHWC -g 1 -c 128 -k 256 -H 56 -W 56 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer1.0 shortcut
    command: convfp16 -n 128 -I NHWC -g 1 -c 64 -k 256 -H 56 -W 56 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer1 reduce
    count: 2
    command: convfp16 -n 128 -I NHWC -g 1 -c 256 -k 128 -H 56 -W 56 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer2.0 reduce
    command: convfp16 -n 128 -I NHWC -g 1 -c 256 -k 256 -H 56 -W 56 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer2 expand
    count: 4
    command: convfp16 -n 128 -I NHWC -g 1 -c 256 -k 512 -H 28 -W 28 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer2.0 shortcut
    command: convfp16 -n 128 -I NHWC -g 1 -c 256 -k 512 -H 56 -W 56 -y 1 -x 1 -u 2 -v 2 -p 0 -q 0
  - name: layer2 reduce
    count: 3
    command: convfp16 -n 128 -I NHWC -g 1 -c 512 -k 256 -H 28 -W 28 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer3.0 reduce
    command: convfp16 -n 128 -I NHWC -g 1 -c 512 -k 512 -H 28 -W 28 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer3 expand
    count: 6
    command: convfp16 -n 128 -I NHWC -g 1 -c 512 -k 1024 -H 14 -W 14 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer3.0 shortcut
    command: convfp16 -n 128 -I NHWC -g 1 -c 512 -k 1024 -H 28 -W 28 -y 1 -x 1 -u 2 -v 2 -p 0 -q 0
  - name: layer3 reduce
    count: 5
    command: convfp16 -n 128 -I NHWC -g 1 -c 1024 -k 512 -H 14 -W 14 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer4.0 reduce
    command: convfp16 -n 128 -I NHWC -g 1 -c 1024 -k 1024 -H 14 -W 14 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer4 expand
    count: 3
    command: convfp16 -n 128 -I NHWC -g 1 -c 1024 -k 2048 -H 7 -W 7 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
  - name: layer4.0 shortcut
    command: convfp16 -n 128 -I NHWC -g 1 -c 1024 -k 2048 -H 14 -W 14 -y 1 -x 1 -u 2 -v 2 -p 0 -q 0
  - name: layer4 reduce
    count: 2
    command: convfp16 -n 128 -I NHWC -g 1 -c 2048 -k 1024 -H 7 -W 7 -y 1 -x 1 -u 1 -v 1 -p 0 -q 0
