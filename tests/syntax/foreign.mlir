// Dialects that irnb keeps opaque, in their own syntax. Each part is accepted by iree-opt.
func.func @stablehlo(%x: tensor<4x8xf32>, %n: tensor<i32>) -> (tensor<4xf32>, tensor<i32>) {
  %zero = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %weights = stablehlo.constant dense_resource<weights> : tensor<2xi32>
  %twice = stablehlo.add %x, %x : tensor<4x8xf32>
  %sum = stablehlo.reduce(%twice init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  %other = stablehlo.reduce(%x init: %zero) across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
   reducer(%a: tensor<f32>, %b: tensor<f32>)  {
    %m = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %m : tensor<f32>
  }
  %loop:2 = stablehlo.while(%i = %n, %carried = %sum) : tensor<i32>, tensor<4xf32>
   cond {
    %go = stablehlo.compare  LT, %i, %n,  SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %carried, %other : tensor<4xf32>
    stablehlo.return %i, %next : tensor<i32>, tensor<4xf32>
  }
  return %loop#1, %loop#0 : tensor<4xf32>, tensor<i32>
}
{-# dialect_resources: { builtin: { weights: "0x040000000100000002000000" } } #-}

// -----

vm.module public @machine {
  vm.import private @print(%value : i32, %rest : i32 ...)
  vm.global.i32 private mutable @counter = 0 : i32
  vm.func @count(%n: i32) -> i32 attributes {
    nosideeffects
  } {
    %one = vm.const.i32 1
    vm.br ^loop(%one : i32)
  ^loop(%i: i32):
    %next = vm.add.i32 %i, %one : i32
    %less = vm.cmp.lt.i32.s %next, %n : i32
    vm.cond_br %less, ^loop(%next : i32),
                      ^done
  ^done:
    vm.return %next : i32
  }
  vm.func @nothing() { vm.return }
  vm.export @count
}

// -----

llvm.mlir.global internal constant @greeting("hi {\00") {addr_space = 0 : i32}
llvm.func @puts(!llvm.ptr) -> i32
llvm.func @choose(%x: i32, %p: !llvm.ptr {llvm.noalias}) -> i32 {
  %zero = llvm.mlir.constant(0 : i32) : i32
  %field = llvm.getelementptr %p[%x, 1] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.struct<(i32, f32)>
  %same = llvm.icmp "eq" %x, %zero : i32
  %picked = llvm.select %same, %x, %zero : i1, i32
  llvm.switch %picked : i32, ^default [
    0: ^case(%zero : i32),
    1: ^case(%x : i32)
  ]
^case(%y: i32):
  llvm.return %y : i32
^default:
  %count = llvm.call @puts(%field) : (!llvm.ptr) -> i32
  llvm.return %count : i32
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    func.func private @helper()
    gpu.func @kernel(%buffer: memref<?xf32>) workgroup(%shared: memref<32xf32, 3>) kernel {
      func.call @helper() : () -> ()
      gpu.return
    }
  }
  func.func @launch(%n: index, %buffer: memref<?xf32>, %x: f32) {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
               threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
      %i = arith.addi %bx, %tx : index
      scf.for %j = %i to %n step %sx {
        memref.store %x, %buffer[%j] : memref<?xf32>
        gpu.barrier
      }
      gpu.terminator
    }
    gpu.launch_func @kernels::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%buffer : memref<?xf32>)
    return
  }
}

// -----

module attributes {transform.with_named_sequence} {
  transform.named_sequence @tile(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loops:2 = transform.structured.tile_using_for %matmul tile_sizes [4, 8]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.apply_patterns to %root {
      transform.apply_patterns.canonicalization
    } {test.note} : !transform.any_op
    transform.sequence %loops#1 : !transform.any_op failures(propagate) {
    ^bb0(%loop: !transform.any_op):
      %parent = get_parent_op %loop : (!transform.any_op) -> !transform.any_op
      yield
    }
    transform.yield
  }
}

// -----

emitc.func @own_return(%x: i32) -> i32 {
  return %x : i32
}
func.func @tosa(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = "tosa.const"() <{values = dense<1.0> : tensor<2xf32>}> : () -> tensor<2xf32>
  %a = tosa.add %x, %c : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>  %b = tosa.abs %a : (tensor<2xf32>) -> tensor<2xf32>
  return %b : tensor<2xf32>
}
