# Writes OUTPUT, which defines kernel_files() to hold the text of FILES under their paths from ROOT.
set(entries "")
foreach(path ${FILES})
  file(READ ${path} text)
  file(RELATIVE_PATH name ${ROOT} ${path})
  string(APPEND entries "    {\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"cuda/nvrtc.h\"

std::span<const treadle::core::cuda::KernelFile> treadle::core::cuda::kernel_files() {
  static constexpr KernelFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
