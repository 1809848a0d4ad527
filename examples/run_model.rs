//! Runs a model of one float32 input on ones, through the C API, and prints each output's shape and sum.
//!   rustc --edition 2021 run_model.rs $(pkg-config --libs treadle)
//!   ./run_model ocr/reader.onnx 1 1 32 100
use std::error::Error;
use std::ffi::{c_void, CStr, CString};
use std::os::raw::c_char;
use std::{mem, ptr, slice};

type Handle = *mut c_void;
const FLOAT32: i32 = 0;
const HOST: i32 = 0;

#[repr(C)]
struct Tensor {
    dtype: i32,
    place: i32,
    rank: usize,
    shape: *const i64,
    data: *mut c_void,
    bytes: usize,
}

extern "C" {
    fn treadle_error_message(error: Handle) -> *const c_char;
    fn treadle_error_free(error: Handle);
    fn treadle_build(path: *const c_char, options: Handle, engine: *mut Handle) -> Handle;
    fn treadle_engine_outputs(engine: Handle, ports: *mut *const c_void, count: *mut usize) -> Handle;
    fn treadle_engine_free(engine: Handle);
    fn treadle_context_create(engine: Handle, context: *mut Handle) -> Handle;
    fn treadle_run(context: Handle, inputs: *const Tensor, count: usize, outputs: *mut *const Tensor) -> Handle;
    fn treadle_context_free(context: Handle);
}

unsafe fn check(error: Handle) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    let message = CStr::from_ptr(treadle_error_message(error)).to_string_lossy().into_owned();
    treadle_error_free(error);
    Err(message)
}

struct Output {
    shape: Vec<i64>,
    values: Vec<f32>,
}

struct Session {
    engine: Handle,
    context: Handle,
    output_count: usize,
}

impl Session {
    fn open(path: &CStr) -> Result<Session, String> {
        let mut session = Session { engine: ptr::null_mut(), context: ptr::null_mut(), output_count: 0 };
        unsafe {
            check(treadle_build(path.as_ptr(), ptr::null_mut(), &mut session.engine))?;
            check(treadle_engine_outputs(session.engine, &mut ptr::null(), &mut session.output_count))?;
            check(treadle_context_create(session.engine, &mut session.context))?;
        }
        Ok(session)
    }

    fn run(&mut self, shape: &[i64], values: &[f32]) -> Result<Vec<Output>, String> {
        let input = Tensor {
            dtype: FLOAT32,
            place: HOST,
            rank: shape.len(),
            shape: shape.as_ptr(),
            data: values.as_ptr() as *mut c_void,
            bytes: mem::size_of_val(values),
        };
        let mut outputs = ptr::null();
        unsafe {
            check(treadle_run(self.context, &input, 1, &mut outputs))?;
            // The outputs are the context's memory, so they are copied.
            let floats = items(outputs, self.output_count).iter().filter(|tensor| tensor.dtype == FLOAT32);
            Ok(floats
                .map(|tensor| Output {
                    shape: items(tensor.shape, tensor.rank).to_vec(),
                    values: items(tensor.data as *const f32, tensor.bytes / 4).to_vec(),
                })
                .collect())
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        unsafe {
            treadle_context_free(self.context);
            treadle_engine_free(self.engine);
        }
    }
}

/// C may give a null pointer for no items, which a slice may not have.
unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        &[]
    } else {
        slice::from_raw_parts(first, count)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut words = std::env::args().skip(1);
    let path = CString::new(words.next().ok_or("usage: run_model MODEL SIZE...")?)?;
    let shape = words.map(|word| word.parse()).collect::<Result<Vec<i64>, _>>()?;
    let ones = vec![1.0; shape.iter().product::<i64>().try_into()?];
    for output in Session::open(&path)?.run(&shape, &ones)? {
        println!("{:?} {}", output.shape, output.values.iter().map(|&x| f64::from(x)).sum::<f64>());
    }
    Ok(())
}
